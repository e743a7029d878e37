package sim_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// writeAndRead returns a write lease, and a read lease that has re-entered it.
func (s *scene) writeAndRead(c *sim.Client, opts ...redlock.LockOption) (write, read *redlock.Lease) {
	write = s.lock(c, job, opts...)
	read, err := c.Lock(write.Context(), job, redlock.Shared(), redlock.Reentrant())
	require.NoError(s.t, err)
	return write, read
}

func TestWriterThatStaysAsAReaderLetsReadersInAndNoWriter(t *testing.T) {
	for name, opt := range map[string]redlock.LockOption{"one name": exclusive, "two": redlock.Together("other"), "manual": redlock.ManualRenewal()} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
				c, shared := s.client(), redlock.Shared()
				write, read := s.writeAndRead(c, opt)
				local, remote := s.start(c, job, shared), s.start(s.client(), job, shared)
				time.Sleep(moment)
				writer := s.start(s.client(), job)
				time.Sleep(moment)

				s.unlock(write)
				time.Sleep(moment)
				require.True(t, local.returned() && remote.returned(), "no wake-up")
				s.unlock(local.won(), remote.won())
				_, err := c.Lock(read.Context(), job, redlock.Reentrant())
				require.ErrorIs(t, err, redlock.ErrConfig, "it became a writer again")
				time.Sleep(time.Second)
				require.False(t, writer.returned())
				s.unlock(read)
				require.Greater(t, writer.won().Token(), read.Token())
			})
		})
	}
}

func TestDowngradeLetsNoReaderPassALocalWriter(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		write, read := s.writeAndRead(c)
		writer, reader := s.queue(c, job, 1), s.queue(s.client(), job, 1, redlock.Shared())
		moveAway(c, moment)
		s.unlock(write, read)
		s.requireServedInOrder(writer, reader)
	})
}

func TestNoDowngradeWhileAnythingNeedsTheWrite(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c, rival := s.client(), s.client()
		write, read := s.writeAndRead(c)
		again, err := c.Lock(read.Context(), job, redlock.Reentrant())
		require.NoError(t, err)
		s.unlock(write)
		require.ErrorIs(t, s.try(rival, job, redlock.Shared()), redlock.ErrHeld)
		s.unlock(again, read)

		write, _ = s.writeAndRead(c, redlock.HoldAtLeast(time.Hour))
		s.unlock(write)
		require.ErrorIs(t, s.try(rival, job, redlock.Shared()), redlock.ErrHeld)
	})
}

func TestLateRenewalUndoesNoDowngrade(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c, rival := s.client(redlock.WithRoundTimeout(10*moment)), s.client()
		write, _ := s.writeAndRead(c)
		c.Links()[0].DelayRequest(job, time.Second)
		s.tryExtend(write)
		time.Sleep(10 * moment)
		s.unlock(write)
		require.NoError(t, s.try(rival, job, redlock.Shared()))
		time.Sleep(time.Second)
		require.NoError(t, s.try(rival, job, redlock.Shared()))
	})
}

// With no other vote or ticket on the name, the late renewal meets the script's shortcut.
func TestLateRenewalUndoesNoLoneDowngrade(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.client(redlock.WithRoundTimeout(10 * moment))
		write, _ := s.writeAndRead(c)
		c.Links()[0].DelayRequest(job, time.Second)
		s.tryExtend(write)
		time.Sleep(10 * moment)
		s.unlock(write)
		time.Sleep(time.Second)
		require.NoError(t, s.try(s.client(), job, redlock.Shared()))
	})
}

func TestDowngradeShowsThatTheVoteHadGone(t *testing.T) {
	for name, rivalStays := range map[string]bool{"the rival holds": true, "the rival has left": false} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				c := s.client(redlock.WithBestEffort())
				err := c.Do(t.Context(), job, func(ctx context.Context) error {
					_, err := c.Lock(ctx, job, redlock.Shared(), redlock.Reentrant())
					require.NoError(t, err)
					s.server(0).Flush()
					second := s.lock(s.client(redlock.WithBestEffort()), job)
					if !rivalStays {
						s.unlock(second)
					}
					return nil
				})
				require.ErrorIs(t, err, redlock.ErrLost)
			})
		})
	}
}

func TestDowngradeInAQuarantineIsNoLoss(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		write, read := s.writeAndRead(s.client())
		s.server(0).Flush()
		require.NotErrorIs(t, write.Unlock(s.context()), redlock.ErrLost)
		require.NoError(t, read.Err())
	})
}

func TestDowngradeThatTheLastReaderOvertakesIsNoError(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		write, read := s.writeAndRead(c)
		next := s.queue(c, job, 1)
		moveAway(c, moment)
		unlocked := make(chan error, 1)
		go func() { unlocked <- write.Unlock(t.Context()) }()
		time.Sleep(time.Millisecond)
		s.unlock(read)
		require.NoError(t, <-unlocked)
		next.won()
	})
}

func TestInspectShowsADowngradeThatOneMasterMissed(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, other := s.client(), s.client()
		write, _ := s.writeAndRead(c)
		c.Links()[0].Sever()
		s.unlock(write)
		s.lock(other, job, redlock.Shared())
		info, err := other.Inspect(s.context(), job)
		require.NoError(t, err)
		require.Len(t, info.Holders, 2)
		require.Equal(t, redlock.KindShared, info.Holders[0].Kind)
	})
}

func TestWatcherHearsOfADowngrade(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		write, _ := s.writeAndRead(s.client(), redlock.Announced())
		watcher, kinds := s.client(), make(chan redlock.Kind, 10)
		go func() {
			for info, err := range watcher.Watch(t.Context(), job) {
				if err != nil {
					return
				}
				for _, holder := range info.Holders {
					kinds <- holder.Kind
				}
			}
		}()
		time.Sleep(moment)
		s.unlock(write)
		time.Sleep(moment)
		require.Len(t, kinds, 2)
		require.Equal(t, redlock.KindExclusive, <-kinds)
		require.Equal(t, redlock.KindShared, <-kinds)
	})
}
