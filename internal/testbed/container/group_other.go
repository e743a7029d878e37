//go:build !unix

package container

import "syscall"

var ownGroup *syscall.SysProcAttr
