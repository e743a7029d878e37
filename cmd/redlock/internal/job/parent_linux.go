package job

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent has the kernel kill the command if we die, even together with the
// guardian, and makes the command's orphans ours to reap.
func bindToParent(attr *syscall.SysProcAttr) {
	runtime.LockOSThread() // the signal comes when the starting thread ends
	attr.Pdeathsig = unix.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // failing that, init reaps them
}
