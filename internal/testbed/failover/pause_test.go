//go:build unix

package failover

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// holderEnv makes the test binary a holder of the lock on these masters.
const holderEnv = "QUORATE_TEST_HOLDER"

func TestMain(m *testing.M) {
	if addrs := os.Getenv(holderEnv); addrs != "" {
		if err := hold(strings.Split(addrs, ",")); err != nil {
			log.Fatal(err)
		}
		return
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "quorate-failover-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// hold takes the lock and prints its token. After a line of input, it prints
// whether Err and Unlock report the lease as lost.
func hold(addrs []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	client, err := redlock.Dial(ctx, addrs, redlock.WithMaxTTL(shortTTL))
	if err != nil {
		return err
	}
	defer client.Close()
	lease, err := client.Lock(ctx, lockName)
	if err != nil {
		return err
	}
	fmt.Println(lease.Token())
	if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err != nil {
		return err
	}
	fmt.Println(errors.Is(lease.Err(), redlock.ErrLost), errors.Is(lease.Unlock(ctx), redlock.ErrLost))
	return nil
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestHolderPausedPastItsLeaseHasTheLowerToken(t *testing.T) {
	d := deploy(t, 3, shortTTL)
	self, err := os.Executable()
	require.NoError(t, err)
	stdin, toHolder := pipe(t)
	fromHolder, stdout := pipe(t)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), holderEnv+"="+strings.Join(testbed.Addrs(d.masters), ","))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, t.Output()
	holder, err := testbed.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, holder.Kill()) })
	require.NoError(t, stdout.Close()) // so that a read ends if the holder dies

	var staleToken int64
	_, err = fmt.Fscanln(fromHolder, &staleToken)
	require.NoError(t, err)
	rival := d.client()
	_ = requireRefused(t, rival, redlock.ErrHeld)

	require.NoError(t, holder.Pause())
	next := lock(t, rival)
	assert.Less(t, staleToken, next.Token())

	// The line is waiting when the holder wakes, so it asks at once.
	_, err = fmt.Fprintln(toHolder)
	require.NoError(t, err)
	require.NoError(t, holder.Resume())
	var errSaysLost, unlockSaysLost bool
	_, err = fmt.Fscanln(fromHolder, &errSaysLost, &unlockSaysLost)
	require.NoError(t, err)
	assert.True(t, errSaysLost)
	assert.True(t, unlockSaysLost)

	<-holder.Exited()
	require.NoError(t, next.Extend(t.Context()), "the stale holder's release spares the new lease")
}
