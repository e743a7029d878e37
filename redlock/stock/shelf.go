package stock

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// territory is how long a segment counts as another process's after that one's claim.
// A lock passes between processes at several times the cost of passing within one,
// so busy processes do best when each keeps to segments of its own.
const territory = 50 * time.Millisecond

// shelf is what one process knows of the segments. It only steers orders: the
// script decides, so a stale count costs another try and nothing more.
type shelf struct {
	// aisle admits one order per segment. The others wait here for whichever segment
	// comes free, and not behind one in particular.
	aisle chan struct{}

	mu      sync.Mutex
	left    []int64     // as last seen
	tokens  []int64     // the highest seen or used
	foreign []time.Time // when another process was last seen to have claimed it
	users   []int       // this process's orders that hold or want each segment
}

func newShelf(segments int) *shelf {
	return &shelf{
		aisle: make(chan struct{}, segments), left: make([]int64, segments), tokens: make([]int64, segments),
		foreign: make([]time.Time, segments), users: make([]int, segments),
	}
}

func (s *shelf) note(left, tokens []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left = left
	for i, token := range tokens {
		if token > s.tokens[i] {
			s.tokens[i], s.foreign[i] = token, time.Now()
		}
	}
}

// own notes that this process has locked segments.
func (s *shelf) own(locks []locked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range locks {
		s.tokens[one.segment] = one.token
	}
}

// stocked returns the segments that had any items when last seen.
func (s *shelf) stocked() (segments []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, count := range s.left {
		if count > 0 {
			segments = append(segments, i)
		}
	}
	return segments
}

// use reserves segments that are locked already. The caller must free them.
func (s *shelf) use(locks []locked) (segments []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range locks {
		s.users[one.segment]++
		segments = append(segments, one.segment)
	}
	return segments
}

func sum(counts []int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}

// seemsToHave reports whether there were n in all when last seen.
func (s *shelf) seemsToHave(n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sum(s.left) >= n
}

// reserve picks segments that seem to have n, and returns nil if there are none. It
// prefers those that are idle in this process and not yet tried; last says that no
// such choice remains after this one. If polite, a segment that another process is
// using counts as having a queue. The caller must free what it gets.
func (s *shelf) reserve(n int64, tried []int, polite bool) (segments []int, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, recent := slices.Clone(s.users), time.Now().Add(-territory)
	for i, seen := range s.foreign {
		switch {
		case !polite || seen.Before(recent):
		case queue[i] == 0:
			queue[i] = len(queue) / 2 // so a process with a full aisle spreads over two at least
		default:
			// Joining costs less than entering, or all would stay spread over every segment.
			queue[i] += len(queue) / 5
		}
	}
	// Ties are broken at random, so that processes do not all go for the same segment.
	// Any that has n is as good as another; failing that, the fullest make the fewest locks.
	ranked := rand.Perm(len(s.left))
	slices.SortStableFunc(ranked, func(a, b int) int {
		return cmp.Or(cmp.Compare(min(s.left[b], n), min(s.left[a], n)), cmp.Compare(queue[a], queue[b]))
	})
	idle := slices.DeleteFunc(slices.Clone(ranked), func(i int) bool { return queue[i] > 0 || slices.Contains(tried, i) })
	segments = s.cover(idle, n)
	if segments != nil {
		last = s.cover(idle[len(segments):], n) == nil
	} else {
		segments, last = s.cover(ranked, n), true
	}
	for _, i := range segments {
		s.users[i]++
	}
	return segments, last
}

// cover returns the shortest start of segments that has n, or nil.
func (s *shelf) cover(segments []int, n int64) []int {
	for k, i := range segments {
		n -= s.left[i]
		if n <= 0 {
			return segments[:k+1]
		}
	}
	return nil
}

func (s *shelf) free(segments []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range segments {
		s.users[i]--
	}
}
