package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

const (
	notesField = "quorate:v1:lists"
	// settling is time for an unused note to go, with a MaxTTL of 1 s.
	settling = 8 * time.Second
)

// listScene has the masters A to F, of which only the first list can vote at once.
type listScene struct {
	*scene
	all []*sim.Master
}

func runListScene(t *testing.T, first string, script func(*testing.T, *listScene)) {
	t.Helper()
	runScene(t, len(first), time.Second, func(t *testing.T, s *scene) {
		all := s.Masters()
		for len(all) < len("ABCDEF") {
			all = append(all, s.NewMaster(s.NewServer()))
		}
		script(t, &listScene{s, all})
	})
}

func (s *listScene) named(letters string) (masters []*sim.Master) {
	for _, letter := range letters {
		masters = append(masters, s.all[letter-'A'])
	}
	return masters
}

func (s *listScene) serverOf(letter string) *sim.Server { return s.named(letter)[0].Server() }

func (s *listScene) listing(letters string) *sim.Client {
	s.clients++
	return s.NewClientOf(fmt.Sprint(letters, s.clients), s.named(letters))
}

// running returns a client that all its masters vote for.
func (s *listScene) running(letters string) *sim.Client {
	s.t.Helper()
	c := s.listing(letters)
	require.NoError(s.t, c.AwaitEveryMaster(patience))
	time.Sleep(moment)
	return c
}

// noteCounts returns how many notes each of some masters has.
func (s *listScene) noteCounts(letters string) (counts []int) {
	for _, m := range s.named(letters) {
		counts = append(counts, len(strings.Fields(m.Server().Fields(ledgerKey)[notesField])))
	}
	return counts
}

func (s *listScene) cycle(c *sim.Client) int64 {
	s.t.Helper()
	lease, err := c.TryLock(s.context(), "cycle")
	require.NoError(s.t, err)
	s.unlock(lease)
	time.Sleep(moment)
	return lease.Token()
}

func TestListChangesWithNoPause(t *testing.T) {
	for _, steps := range []string{"ABC ABD EBD", "A AB ABC ABCD ABCDE", "ABCDE BCDE BCD CD C", "ABCDE ABCDF"} {
		t.Run(steps, func(t *testing.T) {
			lists := strings.Fields(steps)
			runListScene(t, lists[0], func(t *testing.T, s *listScene) {
				old := s.running(lists[0])
				var token int64
				cycleFor := func(d time.Duration, clients ...*sim.Client) {
					for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(400 * time.Millisecond) {
						for _, c := range clients {
							next := s.cycle(c)
							require.Greater(t, next, token)
							token = next
						}
					}
				}
				for _, list := range lists[1:] {
					lease, next := s.lock(old, job), s.listing(list)
					cycleFor(settling, next, old)
					require.ErrorIs(t, s.try(next, job), redlock.ErrHeld)
					s.unlock(lease)
					old.Close()
					cycleFor(settling, next)
					require.Equal(t, slices.Repeat([]int{1}, len(list)), s.noteCounts(list))
					old = next
				}
			})
		})
	}
}

func TestDeadMasterIsSwappedByClientsThatExitAtOnce(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		runOnce := func(list string) {
			c := s.listing(list)
			s.cycle(c)
			c.Close()
		}
		runOnce("ABC")
		s.serverOf("C").Stop()
		for range 3 {
			runOnce("ABD")
			time.Sleep(settling)
		}
		s.serverOf("A").Stop()
		runOnce("ABD")
	})
}

func TestDistantClientsThatExitAtOnceFinishASwap(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		s.running("ABC").Close()
		for range 4 {
			c := s.listing("ABD")
			for _, link := range c.Links() {
				link.Delay(40 * time.Millisecond)
			}
			s.cycle(c)
			c.Close()
			time.Sleep(settling)
		}
		require.True(t, s.serverOf("D").Admitted())
		require.Equal(t, []int{1, 1, 1}, s.noteCounts("ABD"))
	})
}

func TestPartitionDuringASwapGivesNoSecondHolder(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		old, next := s.running("ABC"), s.running("ABD")
		old.Reach(s.named("BC")...)
		next.Reach(s.named("AD")...)
		for range 3 { // however long it lasts
			for _, c := range []*sim.Client{old, next} {
				err := s.try(c, job)
				require.ErrorIs(t, err, redlock.ErrNoQuorum)
				require.ErrorContains(t, err, "another list of masters")
			}
			time.Sleep(settling)
		}
		old.Heal()
		next.Heal()
		time.Sleep(time.Second)
		s.cycle(old)
		s.cycle(next)
	})
}

// B never hears of the new list, so the old clients go on with B and C.
func TestNewMasterLearnsOfTheOldListBeforeItVotes(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		old := s.running("ABC")
		old.Reach(s.named("BC")...)
		lease := s.lock(old, job)
		next := s.listing("ABD")
		next.Reach(s.named("AD")...)
		s.challenge(next, lease).requireFails()
		require.NoError(t, lease.Err())
		require.True(t, s.serverOf("D").Admitted())
		require.Equal(t, []int{1, 1, 2}, s.noteCounts("ABD"))
	})
}

func TestNoteStaysWhileItsListIsInUse(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		old, next := s.running("ABC"), s.running("ABD")
		for range 40 {
			time.Sleep(settling / 20)
			require.Equal(t, []int{2, 2}, s.noteCounts("AB"))
		}
		old.Close()
		time.Sleep(settling)
		require.Equal(t, []int{1, 1, 1}, s.noteCounts("ABD"))

		// A rollback is a swap like any other.
		next.Reach(s.named("BD")...)
		lease := s.lock(next, job)
		late := s.listing("ABC")
		late.Reach(s.named("AC")...)
		s.challenge(late, lease).requireFails()
	})
}

func TestRestartedMasterGetsBothNotesBack(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		old := s.running("ABC")
		s.running("ABD").Close()
		s.serverOf("A").Restart()
		require.NoError(t, old.AwaitEveryMaster(patience))
		require.Equal(t, []int{2}, s.noteCounts("A"))
	})
}

// The holder was cut off from B as A lost its notes. C never had the new one.
func TestReclaimCoversTheListsThatTheLedgerForgot(t *testing.T) {
	runScene(t, 3, 10*time.Second, func(t *testing.T, plain *scene) {
		s := &listScene{plain, append(plain.Masters(), plain.NewMaster(plain.NewServer()))}
		old := s.running("ABC")
		s.running("ABD")
		lease := s.lock(old, job)
		old.Reach(s.named("AC")...)
		s.serverOf("A").Flush()
		require.Error(t, lease.Extend(s.context()))
		time.Sleep(2 * moment)

		// A has been stamped. Take it back to before it got its notes again.
		s.serverOf("A").SetField(ledgerKey, notesField, s.serverOf("C").Fields(ledgerKey)[notesField])
		require.Error(t, lease.Extend(s.context()))
		old.Heal()
		time.Sleep(time.Second)
		require.NoError(t, lease.Extend(s.context()))
	})
}

func TestHandOffCoversEveryList(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		old, next := s.running("ABC"), s.running("ABD")
		lease := s.lock(old, job)
		waiter := s.start(s.running("ABC"), job)
		time.Sleep(5 * moment)
		old.Reach(s.named("AC")...)
		_ = lease.Unlock(s.context()) // it reaches A and C, and B keeps the vote
		time.Sleep(5 * moment)
		require.False(t, waiter.returned(), "it won on A and C")
		s.unlock(waiter.won())
		s.cycle(next)
	})
}

func TestTwoSwapsAtOnceAreRefused(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		old, stray := s.running("ABC"), s.listing("ADE")
		for range 2 {
			err := s.try(stray, job)
			require.ErrorIs(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, "add, remove or swap one master")
			time.Sleep(settling)
		}
		require.False(t, s.serverOf("D").Has(ledgerKey), "a majority of its own was prepared")
		require.Equal(t, []int{1, 1, 1}, s.noteCounts("ABC"))
		s.cycle(old)
	})
}

func TestStrayListOfTheSameSizeDoesNotCaptureARestartedMaster(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		s.running("ABC").Close()
		s.serverOf("A").Restart()
		stray := s.listing("ADE")
		require.Error(t, s.try(stray, job))
		stray.Close()
		s.cycle(s.running("ABC"))
		require.ErrorIs(t, s.try(s.listing("ADE"), job), redlock.ErrConfig)
	})
}

func TestMastersUnderOtherAddressesAreOneList(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		s.running("ABC").Close()
		for i, m := range s.named("ABC") {
			s.all[3+i] = s.NewMaster(m.Server())
		}
		s.running("FED").Close()
		require.Equal(t, []int{1, 1, 1}, s.noteCounts("ABC"))

		// No client is running as two of them restart.
		s.serverOf("A").Restart()
		s.serverOf("B").Restart()
		s.running("FED").Close()
		s.serverOf("C").Stop()
		s.cycle(s.listing("ABC"))
	})
}

func TestLedgerWithNoRoomForANoteIsNotAdmitted(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		for range ledger.MostNotes {
			s.all[3] = s.NewMaster(s.NewServer())
			s.cycle(s.listing("ABD"))
		}
		s.all[3] = s.NewMaster(s.NewServer())
		s.cycle(s.listing("ABD"))
		time.Sleep(3 * time.Second)
		require.False(t, s.serverOf("D").Admitted())
	})
}

func TestHolderOnHalfOfAListIsSeenAndRevoked(t *testing.T) {
	runListScene(t, "A", func(t *testing.T, s *listScene) {
		old, next := s.running("A"), s.running("AB")
		lease := s.lock(old, job)
		info, err := next.Inspect(s.context(), job)
		require.NoError(t, err)
		require.Len(t, info.Holders, 1)
		revoked, err := next.Revoke(s.context(), job)
		require.NoError(t, err)
		require.Len(t, revoked, 1)
		require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	})
}

func TestStatusWarnsUntilTheOldListIsDropped(t *testing.T) {
	runListScene(t, "ABC", func(t *testing.T, s *listScene) {
		warning := func(c *sim.Client) redlock.Cause {
			status, err := c.Status(s.context())
			require.NoError(t, err)
			return redlock.CauseOf(status.Masters[0].Warning)
		}
		old := s.running("ABC")
		require.Empty(t, warning(old))
		next := s.running("ABD")
		require.Equal(t, redlock.CauseMasterList, warning(next))
		old.Close()
		time.Sleep(2 * settling)
		require.Empty(t, warning(next))
	})
}
