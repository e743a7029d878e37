//go:build !unix

package exact

import "time"

var started = time.Now()

// ProcessorTime is the time since the process started, on systems without getrusage.
func ProcessorTime() time.Duration { return time.Since(started) }
