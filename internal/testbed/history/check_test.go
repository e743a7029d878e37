package history

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var seed = flag.Uint64("history.seed", rand.Uint64(), "seed of the random histories")

func at(ms int) time.Time { return time.UnixMilli(int64(ms)) }

func hold(names string, kind Kind, won, ended int, token int64) Hold {
	return Hold{Names: strings.Fields(names), Kind: kind, Limit: 2, Token: token, Began: at(won - 2), Won: at(won), Ended: at(ended)}
}

func TestKnownHistories(t *testing.T) {
	otherLimit := hold("a", Permit, 1, 9, 2)
	otherLimit.Limit = 3
	for name, c := range map[string]struct {
		want  error
		holds []Hold
	}{
		"empty":                {ErrEmpty, nil},
		"never valid":          {ErrEmpty, []Hold{hold("a", Exclusive, 5, 4, 1)}},
		"no name":              {ErrMalformed, []Hold{hold("", Exclusive, 0, 5, 1)}},
		"back to back":         {nil, []Hold{hold("a", Exclusive, 0, 5, 1), hold("a", Exclusive, 5, 9, 2)}},
		"other names":          {nil, []Hold{hold("a a", Exclusive, 0, 5, 2), hold("b", Exclusive, 1, 9, 1)}},
		"two holders":          {ErrOverlap, []Hold{hold("a", Exclusive, 0, 5, 1), hold("a", Exclusive, 4, 9, 2)}},
		"one name in common":   {ErrOverlap, []Hold{hold("a b", Exclusive, 0, 5, 1), hold("c b", Exclusive, 4, 9, 2)}},
		"readers":              {nil, []Hold{hold("a", Shared, 0, 5, 3), hold("a", Shared, 1, 4, 2), hold("a", Shared, 6, 9, 1)}},
		"under a long reader":  {ErrOverlap, []Hold{hold("a", Shared, 0, 9, 1), hold("a", Shared, 1, 2, 2), hold("a", Exclusive, 3, 4, 3)}},
		"permits at the limit": {nil, []Hold{hold("a", Permit, 0, 9, 3), hold("a", Permit, 1, 4, 2), hold("a", Permit, 4, 9, 1)}},
		"a permit too many":    {ErrOverlap, []Hold{hold("a", Permit, 0, 9, 1), hold("a", Permit, 1, 5, 2), hold("a", Permit, 4, 9, 3)}},
		"two limits":           {ErrOverlap, []Hold{hold("a", Permit, 0, 9, 1), otherLimit}},
		"permit and reader":    {ErrOverlap, []Hold{hold("a", Permit, 0, 9, 1), hold("a", Shared, 1, 5, 2)}},
		"repeated token":       {ErrTokenOrder, []Hold{hold("a", Exclusive, 0, 5, 1), hold("a", Exclusive, 5, 9, 1)}},
		"below a reader":       {ErrTokenOrder, []Hold{hold("a", Shared, 0, 1, 5), hold("a", Shared, 2, 3, 1), hold("a", Exclusive, 4, 5, 3)}},
		"holder woke late":     {nil, []Hold{hold("a", Exclusive, 4, 5, 2), hold("a", Exclusive, 6, 4, 1)}},
		"late and falling":     {ErrTokenOrder, []Hold{hold("a", Exclusive, 0, 1, 2), hold("a", Exclusive, 6, 5, 1)}},
	} {
		t.Run(name, func(t *testing.T) { require.ErrorIs(t, Check(c.holds), c.want) })
	}
}

func TestProgressOfRecordedHolds(t *testing.T) {
	var r Recorder
	var wg sync.WaitGroup
	for i := range 10 {
		wg.Go(func() { r.Add(hold("a", Exclusive, i, i+1, int64(i))) })
	}
	wg.Wait()
	r.Add(hold("a", Exclusive, 20, 19, 20))
	require.Len(t, r.Holds(), 11)
	require.NoError(t, CheckProgress(r.Holds(), at(8)))
	require.ErrorIs(t, CheckProgress(r.Holds(), at(9)), ErrNoProgress)
}

// naive states the rules pair by pair.
func naive(holds []Hold, name string) (overlap, falling bool) {
	holds = slices.DeleteFunc(slices.Clone(holds), func(h Hold) bool { return !slices.Contains(h.Names, name) })
	for i, h := range holds {
		together := 1
		for j, other := range holds {
			excludes := h.Kind == Exclusive || h.Kind != other.Kind
			if i != j && h.seenValid() && !other.Won.After(h.Won) && other.Ended.After(h.Won) {
				together++
				overlap = overlap || excludes || h.Kind == Permit && (h.Limit != other.Limit || together > h.Limit)
			}
			falling = falling || i != j && excludes && !other.end().After(h.start()) && other.Token >= h.Token
		}
	}
	return overlap, falling
}

func TestAgreesWithTheNaiveChecker(t *testing.T) {
	t.Logf("-history.seed=%d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	verdicts := map[[2]bool]bool{}
	for range 5000 {
		holds := []Hold{hold("c", Exclusive, 0, 1, 1)}
		usual := Kind(random.IntN(3))
		for range random.IntN(8) {
			won := random.IntN(20)
			kind := []Kind{usual, usual, Kind(random.IntN(3))}[random.IntN(3)]
			h := hold([]string{"a", "b", "a b"}[random.IntN(3)], kind, won, won+random.IntN(7)-1, int64(won+random.IntN(6)))
			h.Limit += random.IntN(8) / 7
			holds = append(holds, h)
		}
		overlapA, fallingA := naive(holds, "a")
		overlapB, fallingB := naive(holds, "b")
		err := Check(holds)
		got := [2]bool{errors.Is(err, ErrOverlap), errors.Is(err, ErrTokenOrder)}
		require.Equal(t, [2]bool{overlapA || overlapB, fallingA || fallingB}, got, "%v", holds)
		verdicts[got] = true
	}
	require.Len(t, verdicts, 4, "the histories must reach every verdict")
}
