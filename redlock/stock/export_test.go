package stock

// WithPatience is for tests that depend on which scripts an order runs. An order otherwise asks the
// store again if its lock is slow to come, as on a busy machine.
func WithPatience() Option { return func(s *Stock) { s.firstWait = longestWait } }
