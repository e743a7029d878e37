//go:build unix && !linux

package job

import "syscall"

// Only on Linux are processes followed out of the command's group.
type (
	strays  struct{}
	process struct{}
)

func adopter(int) int { return 0 }

func (*strays) find(lineage) []process { return nil }

func (process) signal(syscall.Signal) {}
