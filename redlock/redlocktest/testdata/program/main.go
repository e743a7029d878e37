// Command program calls Prepare outside a test, on the address that it is given.
package main

import (
	"log"
	"os"

	"github.com/quorate/quorate/redlock/redlocktest"
)

type noTest struct{ *log.Logger }

func (noTest) Helper()        {}
func (noTest) Cleanup(func()) {}

func main() { redlocktest.Prepare(noTest{log.Default()}, os.Args[1:]) }
