package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/sim"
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
