//go:build unix

package job

import (
	"errors"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// startLikeExecvp starts cmd as flock and the shells do: a script with no #! line is /bin/sh's.
func startLikeExecvp(cmd *exec.Cmd) (*os.Process, error) {
	err := cmd.Start()
	if !errors.Is(err, unix.ENOEXEC) {
		return cmd.Process, err
	}
	shell := exec.Command("/bin/sh", append([]string{"--", cmd.Path}, cmd.Args[1:]...)...)
	shell.Env, shell.SysProcAttr = cmd.Env, cmd.SysProcAttr
	shell.Stdin, shell.Stdout, shell.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	err = shell.Start()
	return shell.Process, err
}
