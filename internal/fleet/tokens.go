package fleet

import "sync/atomic"

// highest is the largest number that it has been shown. It is safe for concurrent use.
type highest struct{ atomic.Int64 }

func (h *highest) note(n int64) {
	for {
		before := h.Load()
		if n <= before || h.CompareAndSwap(before, n) {
			return
		}
	}
}

// NoteToken remembers the token of one of this client's leases. The masters may all forget
// it, and their clocks may be set back, so that nobody else can tell how high it was.
func (f *Fleet) NoteToken(token int64) { f.ownToken.note(token) }

// LastToken returns the highest token that this client's leases have had, or 0.
func (f *Fleet) LastToken() int64 { return f.ownToken.Load() }
