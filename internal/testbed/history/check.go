package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// What a check can find. Match them with errors.Is.
var (
	ErrEmpty      = errors.New("the history has no valid hold, which proves nothing")
	ErrMalformed  = errors.New("malformed hold")
	ErrOverlap    = errors.New("conflicting holds overlap")
	ErrTokenOrder = errors.New("token did not rise")
	ErrNoProgress = errors.New("no progress")
)

// Check verifies that no conflicting holds of a name overlap, and that a hold's
// token exceeds those of the earlier holds that it excludes. It reports the first
// fault of each sort for each name, and takes O(n log n) time.
func Check(holds []Hold) error {
	byName := map[string][]*Hold{}
	for i := range holds {
		h := &holds[i]
		if !h.wellFormed() {
			return fmt.Errorf("%w: %v", ErrMalformed, h)
		}
		for _, name := range h.Names {
			if seen := byName[name]; len(seen) == 0 || seen[len(seen)-1] != h {
				byName[name] = append(seen, h)
			}
		}
	}
	if !slices.ContainsFunc(holds, Hold.seenValid) {
		return ErrEmpty
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		byStart, byEnd := sortedBy(byName[name], (*Hold).start), sortedBy(byName[name], (*Hold).end)
		errs = append(errs, checkOverlap(name, byStart, byEnd), checkTokens(name, byStart, byEnd))
	}
	return errors.Join(errs...)
}

// CheckProgress verifies that some valid hold was won after since.
func CheckProgress(holds []Hold, since time.Time) error {
	if slices.ContainsFunc(holds, func(h Hold) bool { return h.seenValid() && h.Won.After(since) }) {
		return nil
	}
	return fmt.Errorf("%w: none of %d holds was won after %s", ErrNoProgress, len(holds), since.Format(time.StampMicro))
}

func checkOverlap(name string, byStart, byEnd []*Hold) error {
	// Until a fault is found the active holds are all alike, so the one that
	// ends last can stand for them.
	var longest *Hold
	active := 0
	for _, h := range byStart {
		if !h.seenValid() {
			continue
		}
		for ; !byEnd[0].end().After(h.Won); byEnd = byEnd[1:] {
			if byEnd[0].seenValid() {
				active--
			}
		}
		if active > 0 && !h.mayJoin(longest, active) {
			return fmt.Errorf("%w on %q, %d at once:\n\t%v\n\t%v", ErrOverlap, name, active+1, longest, h)
		}
		if active == 0 || h.Ended.After(longest.Ended) {
			longest = h
		}
		active++
	}
	return nil
}

func checkTokens(name string, byStart, byEnd []*Hold) error {
	var highest [kindCount]*Hold // among the holds that have ended
	for _, h := range byStart {
		for ; !byEnd[0].end().After(h.start()); byEnd = byEnd[1:] {
			if past := byEnd[0]; highest[past.Kind] == nil || past.Token > highest[past.Kind].Token {
				highest[past.Kind] = past
			}
		}
		for _, past := range highest {
			if past != nil && past.Token >= h.Token && (h.Kind == Exclusive || h.Kind != past.Kind) {
				return fmt.Errorf("%w on %q:\n\t%v\n\t%v", ErrTokenOrder, name, past, h)
			}
		}
	}
	return nil
}

func sortedBy(holds []*Hold, instant func(*Hold) time.Time) []*Hold {
	return slices.SortedFunc(slices.Values(holds), func(a, b *Hold) int { return instant(a).Compare(instant(b)) })
}

func (h *Hold) wellFormed() bool {
	return len(h.Names) > 0 && h.Kind >= 0 && h.Kind < kindCount && (h.Kind != Permit || h.Limit > 0) &&
		!h.Began.IsZero() && !h.Ended.IsZero() && !h.Won.Before(h.Began)
}

func (h *Hold) mayJoin(other *Hold, active int) bool {
	return h.Kind == other.Kind && (h.Kind == Shared || h.Kind == Permit && h.Limit == other.Limit && active < h.Limit)
}

func (h Hold) seenValid() bool { return h.Ended.After(h.Won) }

// start and end place a hold among the others; end is always the later. Of a
// hold never seen valid, we know only that it was granted during the acquire.
func (h *Hold) start() time.Time {
	if h.seenValid() {
		return h.Won
	}
	return h.Began
}

func (h *Hold) end() time.Time {
	if h.seenValid() {
		return h.Ended
	}
	return h.Won.Add(time.Nanosecond)
}
