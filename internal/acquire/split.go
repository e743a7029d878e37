package acquire

import (
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// A rival that lost gives its votes back within a round trip. So one that is still in the
// way after this many rounds and this long is a holder, if the masters that cannot be
// heard from here would complete its majority.
const (
	lastingRounds = 4
	lastingAfter  = 50 * time.Millisecond
)

const (
	// Tickets end a split in about three rounds: one to find it, one while they travel, and one
	// to win. A try has this many at least, since a time alone is too short for distant masters.
	tieBreakRounds = 8
	// hastySplits is how many rounds may end in a split before the next ones hear every master.
	hastySplits = 2
)

// prospect is what a refused round says about the next.
type prospect struct {
	settled bool // the lock is really taken; the votes were not merely split
	seat    int  // another seat of the semaphore that may be won, or -1
	// clearing is set if expired readers are in the way, of which each round removes some.
	clearing bool
}

// splitWatch tells a held lock from split votes, over the rounds of one bidder.
//
// Callers that ask at the same instant may each win some masters, so that all are refused and nobody
// holds the name. One refusal looks the same in both cases, but a try must go on after a split and
// stop at a holder. It has met a holder once one rival is in the way on a majority, or stays in the
// way for long and may have a majority with the masters that do not answer.
type splitWatch struct {
	began   time.Time    // at the first refusal, so that the time to connect is not counted
	splits  int          // rounds that showed neither a holder nor a free seat
	blocker string       // the rival that may have had a majority in each of the last rounds
	first   time.Time    // when the first of those rounds ended
	rounds  int          // how many they are
	retries int          // pauses that backoff has given
	taken   map[int]bool // a semaphore's seats that a majority has shown to be one rival's
}

// worthTrying reports whether a try goes on after a refusal. It has more time while a semaphore has a
// free seat, or expired readers are being removed, because each such round is progress: the seat went
// to another caller, or some readers went.
func (s *splitWatch) worthTrying(next prospect, roundTimeout time.Duration) bool {
	switch {
	case next.settled:
		return false
	case next.seat >= 0 || next.clearing:
		return time.Since(s.began) < 10*roundTimeout
	}
	return s.splits < tieBreakRounds || time.Since(s.began) < roundTimeout
}

// needsAllAnswers reports whether the next round should hear every master. A round usually ends
// once a majority has refused, and the rest would show whether one rival has a majority too.
func (s *splitWatch) needsAllAnswers() bool { return s.splits >= hastySplits }

// judge says what a refused round means for the next. For a semaphore, limit is its size and seat is
// the one that was asked for. Otherwise limit is 0.
func (s *splitWatch) judge(round *fleet.Round, majority, limit, seat int) prospect {
	if s.began.IsZero() {
		s.began = time.Now()
	}
	var rooms []string
	var clearing bool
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
		if ballot.Answer == quorum.No && who == ledger.ExpiredReaders {
			clearing = true
		}
	}
	rival := strongestRival(round)
	held := rival.masters >= majority
	if held && limit > 0 {
		if s.taken == nil {
			s.taken = map[int]bool{}
		}
		s.taken[seat] = true
	}
	if next := s.bestSeat(rooms, majority, open); next >= 0 {
		return prospect{seat: next}
	}
	// After a split, the first ticket is likely that of another try. That one has not won yet, and
	// may itself be leaving, so only a vote ends the tie-break at once.
	if s.splits > 0 && !showsVote(round) {
		held = false
	}
	// A semaphore is full only if a majority has no free seat at all. If the free seats merely differ
	// between masters, other tries may be about to give theirs back.
	if held && full >= majority {
		*s = splitWatch{}
		return prospect{settled: true, seat: -1}
	}
	if clearing {
		return prospect{seat: -1, clearing: true}
	}
	s.splits++
	s.follow(round, rival)
	return prospect{settled: s.rounds >= lastingRounds && time.Since(s.first) > lastingAfter, seat: -1}
}

// follow counts the rounds in a row in which one and the same rival may have had a majority.
func (s *splitWatch) follow(round *fleet.Round, strongest rival) {
	switch {
	case s.rounds > 0 && rivalNamed(round, s.blocker).mayHaveWon(round):
		s.rounds++
	case strongest.mayHaveWon(round):
		s.blocker, s.first, s.rounds = strongest.who, time.Now(), 1
	default:
		s.rounds = 0
	}
}

// bestSeat returns the seat to ask for next, or -1 if none could win. Each of rooms is one master's
// seats, with '0' where one is free. Open is the number of masters that showed none, and may have any
// seat free. Among the seats that are free on the most masters it picks at random, so that
// simultaneous callers spread out.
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
