//go:build unix

package container

import "syscall"

// ownGroup lets the janitor outlive a kill of the test's whole process group.
var ownGroup = &syscall.SysProcAttr{Setpgid: true}
