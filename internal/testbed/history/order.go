package history

import (
	"errors"
	"fmt"
	"time"
)

// ErrOvertaken is what CheckOrder can find.
var ErrOvertaken = errors.New("a waiter was served before an earlier one")

// CheckOrder verifies that exclusive holds of one name were won in the order in
// which they were asked for, unless they were asked for within slack of each other.
// A hold is exempt if it follows its own client's within handOver of that client's
// grant. The holds must all be of calls that waited, on a healthy network.
func CheckOrder(holds []Hold, slack, handOver time.Duration) error {
	if len(holds) == 0 {
		return ErrEmpty
	}
	pointers := make([]*Hold, len(holds))
	for i := range holds {
		pointers[i] = &holds[i]
	}
	var granted, latest *Hold // of those that the masters granted: the last, and the last to ask
	for _, h := range sortedBy(pointers, func(h *Hold) time.Time { return h.Won }) {
		if latest != nil && latest.Began.Sub(h.Began) > slack {
			return fmt.Errorf("%w:\n\t%v\n\t%v", ErrOvertaken, latest, h)
		}
		if granted != nil && granted.Client == h.Client && h.Won.Sub(granted.Won) < handOver {
			continue
		}
		granted = h
		if latest == nil || h.Began.After(latest.Began) {
			latest = h
		}
	}
	return nil
}
