package job

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent has the kernel kill the command if the guardian dies, even together with redlock.
func bindToParent(attr *syscall.SysProcAttr) {
	runtime.LockOSThread() // the signal comes when the starting thread ends
	attr.Pdeathsig = unix.SIGKILL
}

// adoptOrphans makes this process the parent of any descendant that loses its own.
func adoptOrphans() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // failing that, init gets them
}

// childless reports whether this process has no child, not even a zombie.
func childless() bool {
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return errors.Is(err, unix.ECHILD)
}

// hideFromKillByName changes the name that pkill and killall go by. Otherwise
// `pkill -9 redlock` would kill the guardian too, and leave the command's children running.
func hideFromKillByName() {
	_ = os.WriteFile("/proc/self/comm", []byte("lock-guardian"), 0) // failing that, the name stays
}
