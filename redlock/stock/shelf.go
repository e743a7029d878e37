package stock

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
)

// shelf is what one process knows of the segments. It only steers orders: the
// script decides, so a stale count costs another try and nothing more.
type shelf struct {
	// aisle admits one order per segment. The others wait here for whichever segment
	// comes free, and not behind one in particular.
	aisle chan struct{}

	mu    sync.Mutex
	left  []int64 // as last seen
	users []int   // this process's orders that hold or want each segment
}

func newShelf(segments int) *shelf {
	return &shelf{aisle: make(chan struct{}, segments), left: make([]int64, segments), users: make([]int, segments)}
}

func (s *shelf) note(left []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left = left
}

// seemsToHave reports whether there were n in all when last seen.
func (s *shelf) seemsToHave(n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, left := range s.left {
		n -= left
	}
	return n <= 0
}

// reserve picks segments that seem to have n, passing over those in skip, and
// returns nil if there are none. With idleOnly it also passes over those that this
// process uses. The caller must free what it gets.
func (s *shelf) reserve(n int64, skip []int, idleOnly bool) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The order is random, so that processes do not all go for the same segment.
	usable := slices.DeleteFunc(rand.Perm(len(s.left)), func(i int) bool {
		return slices.Contains(skip, i) || idleOnly && s.users[i] > 0
	})
	// Any segment that has n is as good as another; failing that, the fullest make the fewest locks.
	slices.SortStableFunc(usable, func(a, b int) int {
		return cmp.Or(cmp.Compare(min(s.left[b], n), min(s.left[a], n)), cmp.Compare(s.users[a], s.users[b]))
	})
	for k, i := range usable {
		if n -= s.left[i]; n <= 0 {
			for _, picked := range usable[:k+1] {
				s.users[picked]++
			}
			return usable[:k+1]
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
