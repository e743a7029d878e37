package redlocktest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlocktest"
)

func Example() {
	t := &fakeT{} // in a test, its *testing.T
	defer t.finish()
	ctx := context.Background()
	bed := redlocktest.New(t)

	err := bed.Client.Do(ctx, "report", func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		bed.Lose(lease)
		fmt.Println("told to stop:", ctx.Err() != nil)

		_, err := bed.Rival().TryLock(context.Background(), "report")
		fmt.Println("a rival has the lock:", err == nil)
		return nil
	})
	fmt.Println("lost:", errors.Is(err, redlock.ErrLost))

	bed.Down()
	_, err = bed.Client.TryLock(ctx, "invoice")
	fmt.Println("no quorum:", errors.Is(err, redlock.ErrNoQuorum))

	bed.Up()
	_, err = bed.Client.TryLock(ctx, "invoice")
	fmt.Println("locked:", err == nil)
	// Output:
	// told to stop: true
	// a rival has the lock: true
	// lost: true
	// no quorum: true
	// locked: true
}

func ExamplePrepare() {
	t := &fakeT{} // in a test, its *testing.T
	defer t.finish()
	server, err := testbed.Start() // as testcontainers or docker compose would
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	url := "redis://" + server.Addr()

	redlocktest.Prepare(t, []string{url}, redlock.WithPrefix("shop:")) // as the code under test has them
	err = sendInvoices(context.Background(), url)                      // it dials by itself
	fmt.Println(err)
	// Output:
	// sent
	// <nil>
}

// sendInvoices is production code.
func sendInvoices(ctx context.Context, url string) error {
	client, err := redlock.Dial(ctx, []string{url}, redlock.WithPrefix("shop:"))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Do(ctx, "invoices", func(context.Context) error {
		fmt.Println("sent")
		return nil
	}, redlock.WaitAtMost(0))
}

// fakeT stands in for a *testing.T, and panics where that would fail.
type fakeT struct{ cleanups []func() }

func (*fakeT) Helper()                           {}
func (*fakeT) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }
func (t *fakeT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *fakeT) finish() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
