package search

import (
	"errors"
	"slices"

	"github.com/quorate/quorate/internal/testbed/history"
)

// record is who held what and when. It is safe for concurrent use.
type record struct {
	leases history.Recorder
	// tokenless has the leases that were had by re-entry, and so have no token of their own.
	tokenless history.Recorder
}

func (r *record) count() int { return len(r.leases.Holds()) }

// check is the oracle: no two holds that conflict are valid at once, and tokens rise.
func (r *record) check(tokensMustRise bool) error {
	leases := r.leases.Holds()
	overlap := only(history.ErrOverlap, history.Check(slices.Concat(leases, r.tokenless.Holds())))
	if overlap != nil || !tokensMustRise {
		return overlap
	}
	return only(history.ErrTokenOrder, history.Check(leases))
}

// only returns the first of the joined errors that is of this sort, or nil. A record that cannot be
// checked is an error too.
func only(sort, err error) error {
	var joined interface{ Unwrap() []error }
	if errors.Is(err, history.ErrMalformed) {
		return err
	}
	if !errors.As(err, &joined) {
		return nil
	}
	for _, one := range joined.Unwrap() {
		if errors.Is(one, sort) {
			return one
		}
	}
	return nil
}
