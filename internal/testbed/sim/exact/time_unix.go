//go:build unix

package exact

import (
	"syscall"
	"time"
)

// ProcessorTime returns how much this process has used. Unlike the time of day, it measures
// the same work on a busy machine as on an idle one.
func ProcessorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for other arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
