//go:build unix && !linux

package job

import "syscall"

func bindToParent(*syscall.SysProcAttr) {}

func adoptOrphans() {}

func childless() bool { return false }

func hideFromKillByName() {}
