// This program serves the driver's commands on stdin and stdout, until stdin ends.
package main

import (
	"io"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib" // each release has a go.mod that requires it

	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
)

func main() {
	stdio := struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout}
	if err := driver.Serve(stdio); err != nil {
		log.Fatal(err)
	}
}
