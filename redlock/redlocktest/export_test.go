package redlocktest

import "time"

// One test waits this out, for a server that never comes up.
func init() { startPatience = 4 * time.Second }
