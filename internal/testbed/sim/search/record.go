package search

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testbed/history"
)

// record is who held what and when. It is safe for concurrent use.
type record struct {
	leases history.Recorder
	// tokenless has the leases that were had by re-entry, and so have no token of their own.
	tokenless history.Recorder
	// excused has the times in which a lease's token need not be below later ones. It is only for
	// the goroutine that places the faults.
	excused []span
}

type span struct{ from, to time.Time }

// excuseTokensSince covers the replies that are still on their way, too.
func (r *record) excuseTokensSince(from time.Time) {
	r.excused = append(r.excused, span{from, time.Now().Add(10 * time.Millisecond)})
}

func (r *record) isExcused(hold history.Hold) bool {
	return slices.ContainsFunc(r.excused, func(s span) bool { return hold.Won.After(s.from) && hold.Won.Before(s.to) })
}

// addForeign records that another library holds a name from now on.
func (r *record) addForeign(name string, validity time.Duration) {
	now := time.Now()
	r.tokenless.Add(history.Hold{Names: []string{name}, Client: "another library", Began: now, Won: now, Ended: now.Add(validity)})
}

func (r *record) count() int { return len(r.leases.Holds()) }

// check is the oracle: no two holds that conflict are valid at once, and tokens rise.
func (r *record) check(tokensMustRise bool) error {
	leases := r.leases.Holds()
	overlap := only(history.ErrOverlap, history.Check(slices.Concat(leases, r.tokenless.Holds())))
	if fault := cmp.Or(overlap, checkOwnTokens(leases)); fault != nil || !tokensMustRise {
		return fault
	}
	return only(history.ErrTokenOrder, history.Check(slices.DeleteFunc(leases, r.isExcused)))
}

// checkOwnTokens checks each client by itself, since its own tokens rise whatever the masters forget.
func checkOwnTokens(leases []history.Hold) error {
	byClient := map[string][]history.Hold{}
	for _, hold := range leases {
		byClient[hold.Client] = append(byClient[hold.Client], hold)
	}
	for _, client := range slices.Sorted(maps.Keys(byClient)) {
		if fault := only(history.ErrTokenOrder, history.Check(byClient[client])); fault != nil {
			return fault
		}
	}
	return nil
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
