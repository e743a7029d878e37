package sim_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

var (
	acquireOp = regexp.MustCompile(`^[Aag]001\d{17}(\d{16})`) // gives its ticket's time
	releaseOp = regexp.MustCompile(`^[Rrd]001`)
	markField = regexp.MustCompile(`^quorate:v1:[0-9a-f]{3}$`)
)

// opsRun returns the recorded operations of scripts with this key, in their order.
func opsRun(server *sim.Server, key string, op *regexp.Regexp) (ops []string) {
	for _, command := range server.Recorded() {
		if strings.HasPrefix(command[0], "EVAL") && slices.Contains(command, key) {
			ops = append(ops, slices.DeleteFunc(slices.Clone(command), func(word string) bool { return !op.MatchString(word) })...)
		}
	}
	return ops
}

func acquiresRun(server *sim.Server) int { return len(opsRun(server, job, acquireOp)) }

// handOffsSent returns the recorded messages that grant a vote.
func handOffsSent(server *sim.Server) (sent []*ledger.HandOff) {
	for _, command := range server.Recorded() {
		if command[0] != "PUBLISH" {
			continue
		}
		if h := ledger.ParseHandOff(command[2]); h != nil {
			sent = append(sent, h)
		}
	}
	return sent
}

// jobMark returns the field and value of the job's mark, which must be the only one.
func (s *scene) jobMark(server *sim.Server) (field string, mark int64) {
	s.t.Helper()
	fields := server.Fields(ledgerKey)
	maps.DeleteFunc(fields, func(field, _ string) bool { return !markField.MatchString(field) })
	require.Len(s.t, fields, 1)
	field = slices.Collect(maps.Keys(fields))[0]
	mark, err := strconv.ParseInt(fields[field], 10, 64)
	require.NoError(s.t, err)
	return field, mark
}

// offer is a held job, and a waiter whose ticket offers its vote. Every server records.
type offer struct {
	*scene
	holder, waiter *sim.Client
	held           *redlock.Lease
	call           *lockCall
}

func runOffer(t *testing.T, masters int, script func(*testing.T, *offer)) {
	t.Helper()
	runScene(t, masters, longTTL, func(t *testing.T, s *scene) {
		o := &offer{scene: s, holder: s.client(), waiter: s.client(redlock.WithRoundTimeout(2 * time.Second))}
		o.held = s.lock(o.holder, job, redlock.TTL(longTTL))
		o.call = s.queue(o.waiter, job, 1, redlock.TTL(longTTL))
		for _, master := range s.Masters() {
			master.Server().Record()
		}
		script(t, o)
	})
}

// handOff releases the job, and checks that this alone gives it to the waiter.
func (o *offer) handOff() *redlock.Lease {
	o.t.Helper()
	o.unlock(o.held)
	lease := o.call.won()
	for _, master := range o.Masters() {
		require.Zero(o.t, acquiresRun(master.Server()), "acquires on %v", master)
	}
	return lease
}

// requireAsksAgain checks that the waiter wins, and not by the hand-off that was sent.
func (o *offer) requireAsksAgain() {
	o.t.Helper()
	require.Greater(o.t, o.call.won().Token(), o.held.Token())
	acquires := 0
	for _, master := range o.Masters() {
		acquires += acquiresRun(master.Server())
	}
	require.NotZero(o.t, acquires, "the hand-off has counted")
	time.Sleep(moment)
	require.Len(o.t, handOffsSent(o.server(0)), 1)
}

func TestHandOffNeedsNoFurtherAcquire(t *testing.T) {
	for _, masters := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(masters, " masters"), func(t *testing.T) {
			runOffer(t, masters, func(t *testing.T, o *offer) {
				lease := o.handOff()
				require.Greater(t, lease.Token(), o.held.Token())
				time.Sleep(3 * ledger.HandOffLife)
				require.NoError(t, lease.Err())
				require.ErrorIs(t, o.try(o.holder, job), redlock.ErrHeld)
			})
		})
	}
}

func TestHandOffReservesTheTokensForHandOver(t *testing.T) {
	const spare = 2000
	runOffer(t, 1, func(t *testing.T, o *offer) {
		local := o.queue(o.waiter, job, 2, redlock.TTL(longTTL))
		// Each waiter polls at random times, and a poll is an acquire. So the release comes
		// just after both have asked, when neither will again for shortestPoll.
		other, offered := o.client(), make(chan struct{})
		o.waiter.Links()[0].AfterScript(job, func() { close(offered) })
		<-offered // the front has offered again, now with a line behind it
		last := o.queue(other, job, 2)
		o.server(0).Record()

		lease := o.handOff()
		_, mark := o.jobMark(o.server(0))
		require.Equal(t, lease.Token()+spare, mark)
		o.requireServedInOrder(o.call, local, last)
		require.Equal(t, lease.Token()+1, local.lease.Token(), "no hand-over")
		require.Greater(t, last.lease.Token(), mark)
	})
}

func TestReleaseGrantsNothingBelowTheMark(t *testing.T) {
	for _, kind := range []string{"mark", "floor"} {
		t.Run(kind, func(t *testing.T) {
			runOffer(t, 1, func(t *testing.T, o *offer) {
				field, mark := o.jobMark(o.server(0))
				if kind == "floor" {
					field = ledger.Namespace + "floor"
				}
				ahead := mark + time.Hour.Microseconds()
				o.server(0).SetField(ledgerKey, field, fmt.Sprintf("%016d", ahead))
				o.unlock(o.held)
				require.Greater(t, o.call.won().Token(), ahead)
				require.Empty(t, handOffsSent(o.server(0)))
			})
		})
	}
}

func TestHandedLeaseEndsBeforeItsVote(t *testing.T) {
	runOffer(t, 3, func(_ *testing.T, o *offer) {
		lease := o.handOff()
		o.waiter.Reach()
		o.challenge(o.holder, lease).requireWinsAlone()
	})
}

func TestHandedLeaseOutlastsAShortCut(t *testing.T) {
	for _, cut := range []time.Duration{50 * time.Millisecond, 300 * time.Millisecond, time.Second} {
		t.Run(cut.String(), func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				held, waiter := s.lock(s.client(), job), s.client()
				call := s.queue(waiter, job, 1, redlock.TTL(longTTL))
				s.unlock(held)
				lease := call.won()
				waiter.Reach()
				time.Sleep(cut)
				waiter.Reach(s.Masters()...)
				time.Sleep(ledger.HandOffLife)
				require.NoError(t, lease.Err())
			})
		})
	}
}

func TestUntilReachesAWholeTTLSoonAfterAHandOff(t *testing.T) {
	runOffer(t, 3, func(t *testing.T, o *offer) {
		lease := o.handOff()
		asked := time.Now()
		require.Greater(t, lease.Until().Sub(asked), lease.TTL()*9/10)
		require.Equal(t, asked, time.Now(), "a getter has waited")
		time.Sleep(3 * moment)
		require.Equal(t, longTTL, lease.TTL())
		require.Greater(t, time.Until(lease.Until()), longTTL*9/10)
	})
}

func TestDetachLeavesAWholeTTLAfterAHandOff(t *testing.T) {
	runOffer(t, 3, func(t *testing.T, o *offer) {
		handle, err := o.handOff().Detach()
		require.NoError(t, err)
		time.Sleep(longTTL * 9 / 10)
		require.ErrorIs(t, o.try(o.holder, job), redlock.ErrHeld)
		_, err = o.holder.Resume(o.context(), handle)
		require.NoError(t, err)
	})
}

// alterHandOffs changes what the hand-offs on a link say.
func alterHandOffs(link *sim.Link, alter func(*ledger.HandOff)) {
	link.AlterMessages(func(message string) string {
		h := ledger.ParseHandOff(message)
		if h == nil {
			return message
		}
		alter(h)
		return fmt.Sprintf("%s@%s%016d%016d%016d%d %d %s %s", message[:len(ledger.ID{})], h.Vote[:],
			h.Proposal, h.Token, h.Time, h.MaxTTL.Milliseconds(), h.TTLCap.Milliseconds(), h.Marker, h.History)
	})
}

// One fact differs at a time, as a real fault would trip several checks at once.
func TestHandOffThatDiffersDoesNotCount(t *testing.T) {
	for name, alter := range map[string]func(h *ledger.HandOff, master int){
		"marker": func(h *ledger.HandOff, _ int) { h.Marker += "0" },
		"limits": func(h *ledger.HandOff, _ int) { h.TTLCap /= 2 },
		"offer":  func(h *ledger.HandOff, _ int) { h.Proposal-- },
		"vote":   func(h *ledger.HandOff, _ int) { h.Vote[0]++ },
		"tokens": func(h *ledger.HandOff, master int) { h.Token += int64(master) },
	} {
		t.Run(name, func(t *testing.T) {
			runOffer(t, 3, func(_ *testing.T, o *offer) {
				for master, link := range o.waiter.Links() {
					alterHandOffs(link, func(h *ledger.HandOff) { alter(h, master) })
				}
				o.unlock(o.held)
				o.requireAsksAgain()
			})
		})
	}
	t.Run("unless nothing does", func(t *testing.T) {
		runOffer(t, 1, func(_ *testing.T, o *offer) {
			alterHandOffs(o.waiter.Links()[0], func(*ledger.HandOff) {})
			o.handOff()
		})
	})
}

func TestHandOffFromASteppedClockDoesNotCount(t *testing.T) {
	runOffer(t, 1, func(t *testing.T, o *offer) {
		o.server(0).StepClock(time.Second / 2) // the ticket outlives it
		_ = o.held.Unlock(o.context())         // the releaser sees the step too
		time.Sleep(moment)
		require.Len(t, handOffsSent(o.server(0)), 1)
		require.False(t, o.call.returned())
	})
}

func TestLateHandOffDoesNotCount(t *testing.T) {
	runOffer(t, 1, func(_ *testing.T, o *offer) {
		link, asked := o.waiter.Links()[0], make(chan struct{})
		link.DelayReply(job, 1100*time.Millisecond)
		link.AfterScript(job, func() { close(asked) })
		<-asked
		o.server(0).Record()
		o.unlock(o.held)
		o.requireAsksAgain()
	})
}

// The copy has the marker that the releaser states, so only its history gives it away.
func TestHandOffFromACopyOfTheServerDoesNotCount(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		holder, waiter := s.distantClient(), s.client()
		s.unlock(s.lock(waiter, "other")) // it has looked the server up
		held := s.lock(holder, job)
		original, restored := s.server(0), s.NewServer()
		s.Masters()[0].MoveTo(restored, nil)
		require.ErrorIs(t, s.try(s.NewClient("bystander"), "other"), redlock.ErrNoQuorum) // it leaves the script there
		call := s.queue(waiter, job, 1)
		require.Len(t, restored.Channels(), 1)
		restored.Load(original.Snapshot())
		restored.Record()

		s.occupyConnections(holder, 4) // so the release goes on a new one
		_ = held.Unlock(s.context())   // the copy is in quarantine
		require.Len(t, handOffsSent(restored), 1)
		require.True(t, original.Has(job))
		require.False(t, call.returned())
	})
}

func TestWaiterThatGivesUpFreesAHandedName(t *testing.T) {
	runOffer(t, 3, func(t *testing.T, o *offer) {
		for _, link := range o.waiter.Links() {
			link.DelayMessages(time.Second)
		}
		o.unlock(o.held)
		time.Sleep(moment)
		require.Len(t, handOffsSent(o.server(0)), 1)
		require.Error(t, o.call.giveUp())
		time.Sleep(moment)
		for _, master := range o.Masters() {
			require.False(t, master.Server().Has(job))
		}
	})
}

func TestHandOffToADeadWaiterSoonExpires(t *testing.T) {
	runOffer(t, 3, func(t *testing.T, o *offer) {
		next := o.queue(o.client(), job, 2)
		o.waiter.Reach()
		released := time.Now()
		o.unlock(o.held)
		next.won()
		expired := released.Add(ledger.HandOffLife)
		require.WithinRange(t, next.ended, expired, expired.Add(3*shortestPoll))
	})
}

func TestHandOffOnAMinorityIsGivenBack(t *testing.T) {
	runOffer(t, 3, func(t *testing.T, o *offer) {
		for _, link := range o.waiter.Links()[1:] {
			link.Delay(time.Millisecond) // a grant that is heard after the refusal stays until the next poll
		}
		o.holder.Reach(o.Masters()[0])
		go func() { _ = o.held.Unlock(t.Context()) }() // it reaches no majority
		time.Sleep(3 * moment)
		require.Len(t, handOffsSent(o.server(0)), 1)
		require.False(t, o.call.returned())
		require.False(t, o.server(0).Has(job))
	})
}

func TestWaitersBehindAHolderAskSeldomAndKeepTheirOrder(t *testing.T) {
	const waiters, watched = 60, 6 * time.Second
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		held := s.lock(s.client(), job)
		var calls []*lockCall
		for range waiters {
			calls = append(calls, s.start(s.client(), job))
			time.Sleep(moment)
		}
		s.server(0).Record()
		time.Sleep(watched)

		asked := map[string]int{}
		for _, op := range opsRun(s.server(0), job, acquireOp) {
			asked[acquireOp.FindStringSubmatch(op)[1]]++
		}
		require.Len(t, asked, waiters)
		for place, began := range slices.Sorted(maps.Keys(asked)) {
			require.InDelta(t, 7.5, asked[began], 1.5, "waiter %d", place)
		}

		released := time.Now()
		s.unlock(held)
		s.requireServedInOrder(calls...)
		require.Less(t, time.Since(released), waiters*moment, "a waiter slept through its turn")
	})
}

func TestWaiterWithoutWakeUpsKeepsItsTurn(t *testing.T) {
	const waiters, deaf = 20, 17
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		held := s.lock(s.client(), job)
		var calls []*lockCall
		for place := range waiters {
			c := s.client()
			if place == deaf {
				c.Links()[0].DelaySubscriptions(time.Minute)
			}
			calls = append(calls, s.start(c, job))
			time.Sleep(moment)
		}
		time.Sleep(3 * shortestPoll)

		released := time.Now()
		s.unlock(held)
		s.requireServedInOrder(calls...)
		require.Less(t, time.Since(released), 3*shortestPoll, "it has waited for more than one poll")
	})
}
