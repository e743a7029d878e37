package fleet

import (
	"time"

	"github.com/quorate/quorate/internal/server"
)

const (
	pulseEvery = 500 * time.Millisecond
	// wallJump is the least jump of the local wall clock that is reported.
	wallJump = 50 * time.Millisecond
)

// Activate notes a call. The heartbeat then runs for server.InUseFor, and the upkeep may write.
func (f *Fleet) Activate() {
	// A load costs a busy client less than a store, and the pulse keeps the time.
	if f.called.Load() {
		return
	}
	f.called.Store(true)
	f.pulse.Wake()
	if !f.activated.Swap(true) {
		f.upkeep.worker.Wake()
	}
}

// runPulse wakes each master's heart twice a second, and looks for a jump of the local wall clock.
// It returns once the client is out of use, and holds nothing.
func (f *Fleet) runPulse(readClock func() time.Time) {
	for last := readClock(); f.ctx.Err() == nil; {
		if f.called.Swap(false) {
			f.lastCall.Set(time.Now())
		}
		if !f.inUse() && !f.cfg.Holding() {
			return
		}
		for _, h := range f.hearts {
			h.worker.Wake()
		}
		server.Sleep(f.ctx, pulseEvery)
		now := readClock()
		if now.Round(0).Sub(last.Round(0))-now.Sub(last) > wallJump {
			f.cfg.OnWallJump()
		}
		last = now
	}
}

// inUse reports whether there was a call within server.InUseFor. It takes two pulses off that, since the pulse
// notices both the call and the end of that time up to one late.
func (f *Fleet) inUse() bool { return f.lastCall.Within(server.InUseFor - 2*pulseEvery) }
