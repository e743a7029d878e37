//go:build !linux

package testbed

import (
	"os/exec"
	"time"
)

func dieWithParent(*exec.Cmd) {}

type fineTimer struct{}

func (*fineTimer) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*fineTimer) close() {}
