package redlock

// StopTimers stops the timer of every hold, as suspending the machine does.
func (c *Client) StopTimers() {
	c.eachHold(func(h *liveHold) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.timer.Stop()
	})
}

// ReportWallJump does what the heartbeat does when the wall clock has jumped ahead.
func (c *Client) ReportWallJump() { c.fleetConfig(*c.fleet.Layout(), false).OnWallJump() }
