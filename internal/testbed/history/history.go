// Package history records who held which lock when, and checks the record for
// overlapping holders, falling tokens and lack of progress.
package history

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Kind says whom a hold excludes. Holds of different kinds always exclude each other.
type Kind int

const (
	// Exclusive excludes every other hold.
	Exclusive Kind = iota
	// Shared admits other shared holds.
	Shared
	// Permit admits other permits of the same Limit, up to that many in all.
	Permit

	kindCount
)

func (k Kind) String() string {
	if k < 0 || k >= kindCount {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return [...]string{"exclusive", "shared", "permit"}[k]
}

// A Hold is one won lease, valid from Won up to but not including Ended.
// All instants must come from one process's clock.
type Hold struct {
	Names  []string
	Kind   Kind
	Limit  int // for a Permit
	Client string
	Token  int64

	Began time.Time // the acquire was called
	Won   time.Time // the acquire returned
	// Ended is when the holder stopped regarding the lease as valid: the earlier
	// of its validity's end and the instant before it called Unlock. It precedes
	// Won if the holder was so slow that it never saw the lease valid.
	Ended time.Time
}

func (h Hold) String() string {
	const layout = "15:04:05.000000"
	return fmt.Sprintf("%s hold of %q by %q, token %d, asked %s, valid %s to %s", h.Kind, h.Names,
		h.Client, h.Token, h.Began.Format(layout), h.Won.Format(layout), h.Ended.Format(layout))
}

// A Recorder collects holds from many goroutines. Its zero value is ready to use.
type Recorder struct {
	mu    sync.Mutex
	holds []Hold
}

// Add records a hold that has ended.
func (r *Recorder) Add(h Hold) {
	h.Names = slices.Clone(h.Names)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds = append(r.holds, h)
}

// Holds returns what has been recorded so far.
func (r *Recorder) Holds() []Hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.holds)
}
