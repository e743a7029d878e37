package waitq

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func signalled(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func pass(line *Line[int, struct{}]) {
	if next := line.Next(); next != nil {
		next.Turn <- struct{}{}
	}
}

// naiveLine is a slice of those behind the turn, beside the Line that it models.
type naiveLine struct {
	line    *Line[int, struct{}]
	behind  []*Place[int, struct{}]
	holding bool
}

func (m *naiveLine) join(t *testing.T, lines *Lines[int, struct{}], key string, limit int) {
	waiters := len(m.behind)
	if !m.holding {
		waiters++
	}
	place := &Place[int, struct{}]{Shared: limit%2 == 0}
	line, first := lines.Join(key, place, limit)
	require.Equal(t, m.line == nil, first)
	switch {
	case first:
		*m = naiveLine{line: line}
		require.False(t, signalled(line.Joined()))
	case waiters >= limit:
		require.Nil(t, line)
	default:
		require.Same(t, m.line, line)
		require.True(t, signalled(line.Joined()))
		m.behind = append(m.behind, place)
	}
}

func (m *naiveLine) pass(t *testing.T) {
	pass(m.line)
	if len(m.behind) == 0 {
		m.line = nil
		return
	}
	require.True(t, signalled(m.behind[0].Turn))
	require.False(t, m.behind[0].Leave(), "it has the turn")
	m.behind = m.behind[1:]
}

func TestLinesAgreeWithANaiveModel(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var lines Lines[int, struct{}]
		models := map[string]*naiveLine{"a": {}, "b": {}}
		for range 300 {
			key := []string{"a", "b"}[rng.IntN(2)]
			m := models[key]
			switch action := rng.IntN(7); {
			case m.line == nil || action < 3:
				m.join(t, &lines, key, 1+rng.IntN(10))
			case action < 5:
				m.pass(t)
			case action == 5:
				m.holding = !m.holding
				m.line.Report(m.holding, nil)
			case len(m.behind) > 0:
				i := rng.IntN(len(m.behind))
				require.True(t, m.behind[i].Leave(), "seed %d", seed)
				m.behind = slices.Delete(m.behind, i, i+1)
			}
			behind, exists := lines.Behind(key)
			require.Equal(t, len(m.behind), behind, "seed %d", seed)
			require.Equal(t, m.line != nil, exists, "seed %d", seed)
			all, writers := m.line.Waiting()
			require.Equal(t, behind, all, "seed %d", seed)
			unshared := slices.ContainsFunc(m.behind, func(p *Place[int, struct{}]) bool { return !p.Shared })
			require.Equal(t, unshared, writers > 0, "seed %d", seed)
			require.False(t, slices.ContainsFunc(m.behind, func(p *Place[int, struct{}]) bool { return signalled(p.Turn) }), "seed %d", seed)
		}
	}
}

func TestOneGoroutineHasTheTurnWhileOthersLeave(t *testing.T) {
	var lines Lines[int, struct{}]
	var all sync.WaitGroup
	turns := 0 // guarded by the turn alone
	taken := make([]int, 8)
	for g := range taken {
		all.Go(func() {
			for i := range 1000 {
				var place Place[int, struct{}]
				line, first := lines.Join("a", &place, math.MaxInt)
				if !first {
					if i%3 == 0 && place.Leave() {
						continue
					}
					<-place.Turn
				}
				turns++
				taken[g]++
				pass(line)
			}
		})
	}
	all.Wait()
	for _, n := range taken {
		turns -= n
	}
	require.Zero(t, turns)
	require.Empty(t, lines.lines)
}

func TestTheLastObstacleStands(t *testing.T) {
	var lines Lines[int, struct{}]
	line, _ := lines.Join("a", &Place[int, struct{}]{}, 1)
	require.NoError(t, line.Obstacle())
	held := errors.New("held")
	line.Report(false, held)
	line.Report(true, nil)
	require.Same(t, held, line.Obstacle())
}
