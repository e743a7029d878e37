package redlock

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/quorum"
)

// A rival that lost gives its votes back within a round trip. So whatever is still
// in the way after this many rounds and this long is a holder, though one whose
// majority cannot be seen from here.
const (
	lastingRounds = 4
	lastingAfter  = 50 * time.Millisecond
)

// prospect is what a refused round says about the next.
type prospect struct {
	settled bool // the lock is really taken; the votes were not merely split
	slot    int  // another slot of the semaphore that may be won, or -1
}

// worthTrying reports whether a call that waits for no holder goes on. While there
// is a free slot it is losing only to others who win, and so has more time.
func (p prospect) worthTrying(tried, roundTimeout time.Duration) bool {
	return !p.settled && (tried < roundTimeout || p.slot >= 0 && tried < 10*roundTimeout)
}

// splitWatch tells a held lock from split votes, over a contender's rounds.
type splitWatch struct {
	blocker string // seen in every round since first
	first   time.Time
	rounds  int
	retries int
	taken   map[int]bool // a semaphore's slots that a majority has shown to be one rival's
}

// judge looks at a refused round, which asked for slot if limit is a semaphore's.
func (s *splitWatch) judge(round *fleet.Round, majority, limit, slot int) prospect {
	var blockers, rooms []string
	full, open := 0, round.Late().Len() // masters on which no slot is free, and any may be
	for _, ballot := range round.Ballots() {
		who, slots := ballot.Value.Blocker()
		switch {
		case ballot.Vote == quorum.Failed:
		case limit > 0 && len(slots) == limit:
			rooms = append(rooms, slots)
		case ballot.Vote == quorum.Yes:
			open++
		default:
			full++
		}
		if ballot.Vote == quorum.No {
			blockers = append(blockers, who)
		}
	}
	slices.Sort(blockers)
	held := oneHasMajority(blockers, majority)
	if held && limit > 0 {
		if s.taken == nil {
			s.taken = map[int]bool{}
		}
		s.taken[slot] = true
	}
	if next := s.bestSlot(rooms, majority, open); next >= 0 {
		return prospect{slot: next}
	}
	// Where a majority has room, though not in the same slot, tries may be under way.
	if held && full >= majority {
		*s = splitWatch{}
		return prospect{settled: true, slot: -1}
	}
	s.rounds++
	if len(blockers) > 0 && !slices.Contains(blockers, s.blocker) {
		s.blocker, s.first, s.rounds = blockers[0], time.Now(), 1
	}
	return prospect{settled: s.rounds >= lastingRounds && time.Since(s.first) > lastingAfter, slot: -1}
}

func oneHasMajority(sorted []string, majority int) bool {
	for i := majority - 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-majority+1] {
			return true
		}
	}
	return false
}

// bestSlot picks at random among the slots that are free on the most masters, and
// with the open ones on a majority. It returns -1 if there is none.
func (s *splitWatch) bestSlot(rooms []string, majority, open int) int {
	best, most, ties := -1, max(majority-open, 1), 0
	for slot := 0; len(rooms) > 0 && slot < len(rooms[0]); slot++ {
		free := 0
		for _, slots := range rooms {
			if slots[slot] == '0' {
				free++
			}
		}
		// A taken slot is often free on a minority. Hoping for the open masters each time
		// would send a try back and forth between such slots.
		if s.taken[slot] && free < majority {
			continue
		}
		if free > most {
			most, ties = free, 0
		}
		if free == most {
			if ties++; rand.IntN(ties) == 0 {
				best = slot
			}
		}
	}
	return best
}

// backoff returns the pause before the next try after a split: none at first, then
// up to a few tens of milliseconds.
func (s *splitWatch) backoff() time.Duration {
	if s.retries++; s.retries <= 2 {
		return 0
	}
	return 1 + rand.N(125*time.Microsecond<<min(s.retries, 8))
}
