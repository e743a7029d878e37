//go:build unix && !linux

package job

import "syscall"

// Only on Linux are processes followed out of the command's group.
type process struct{}

func identify(int) process { return process{} }

func descendants(process) []kin { return nil }

func (process) signal(syscall.Signal) {}
