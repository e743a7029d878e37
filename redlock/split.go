package redlock

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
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
	seat    int  // another seat of the semaphore that may be won, or -1
	// clearing is set if expired readers are in the way, of which each round removes some.
	clearing bool
}

// worthTrying reports whether a call that waits for no holder goes on. While there is
// a free seat it is losing only to others who win, and so has more time; also while clearing.
func (p prospect) worthTrying(tried, roundTimeout time.Duration) bool {
	return !p.settled && (tried < roundTimeout || (p.seat >= 0 || p.clearing) && tried < 10*roundTimeout)
}

// splitWatch tells a held lock from split votes, over a contender's rounds.
type splitWatch struct {
	blocker string // seen in every round since first
	first   time.Time
	rounds  int
	retries int
	taken   map[int]bool // a semaphore's seats that a majority has shown to be one rival's
}

// judge looks at a refused round, which asked for seat if limit is a semaphore's.
func (s *splitWatch) judge(round *fleet.Round, majority, limit, seat int) prospect {
	var blockers, rooms []string
	full, open := 0, round.Late().Len() // masters on which no seat is free, and any may be
	for _, ballot := range round.Ballots() {
		who, seats := ballot.Reply.Blocker()
		switch {
		case ballot.Answer == quorum.Failed:
		case limit > 0 && len(seats) == limit:
			rooms = append(rooms, seats)
		case ballot.Answer == quorum.Yes:
			open++
		default:
			full++
		}
		if ballot.Answer == quorum.No {
			blockers = append(blockers, who)
		}
	}
	refusals := len(blockers)
	blockers = slices.DeleteFunc(blockers, func(who string) bool { return who == ledger.ExpiredReaders })
	slices.Sort(blockers)
	held := oneHasMajority(blockers, majority)
	if held && limit > 0 {
		if s.taken == nil {
			s.taken = map[int]bool{}
		}
		s.taken[seat] = true
	}
	if next := s.bestSeat(rooms, majority, open); next >= 0 {
		return prospect{seat: next}
	}
	// Where a majority has room, though not in the same seat, tries may be under way.
	if held && full >= majority {
		*s = splitWatch{}
		return prospect{settled: true, seat: -1}
	}
	if len(blockers) < refusals {
		return prospect{seat: -1, clearing: true}
	}
	s.rounds++
	if len(blockers) > 0 && !slices.Contains(blockers, s.blocker) {
		s.blocker, s.first, s.rounds = blockers[0], time.Now(), 1
	}
	return prospect{settled: s.rounds >= lastingRounds && time.Since(s.first) > lastingAfter, seat: -1}
}

func oneHasMajority(sorted []string, majority int) bool {
	for i := majority - 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-majority+1] {
			return true
		}
	}
	return false
}

// bestSeat picks at random among the seats that are free on the most masters, and
// with the open ones on a majority. It returns -1 if there is none.
func (s *splitWatch) bestSeat(rooms []string, majority, open int) int {
	best, most, ties := -1, max(majority-open, 1), 0
	for seat := 0; len(rooms) > 0 && seat < len(rooms[0]); seat++ {
		free := 0
		for _, seats := range rooms {
			if seats[seat] == '0' {
				free++
			}
		}
		// A taken seat is often free on a minority. Hoping for the open masters each time
		// would send a try back and forth between such seats.
		if s.taken[seat] && free < majority {
			continue
		}
		if free > most {
			most, ties = free, 0
		}
		if free == most {
			ties++
			if rand.IntN(ties) == 0 {
				best = seat
			}
		}
	}
	return best
}

// backoff returns the pause before the next try after a split: none at first, then
// up to a few tens of milliseconds.
func (s *splitWatch) backoff() time.Duration {
	s.retries++
	if s.retries <= 2 {
		return 0
	}
	return 1 + rand.N(125*time.Microsecond<<min(s.retries, 8))
}
