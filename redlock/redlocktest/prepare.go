package redlocktest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

// Prepare lets a test's own Redis vote at once, so that code which makes its own client runs
// unchanged. It takes the arguments that this code gives [redlock.Dial]; the prefix and MaxTTL must be
// the same. Call it before that code starts, and after each flush. It deletes nothing, and leaves
// masters alone that vote already, so parallel tests may each call it. It waits up to 10 s for servers
// that are still starting, as in a new container.
//
// Clients may run on across a flush, but must hold no lock. Keep parallel tests apart by prefix or
// database, and flush none that another uses. On a Cluster, Prepare goes through all 16,384 slots,
// which takes seconds, unless the prefix has a hash tag.
//
// Never point it at servers that are in use: it skips the quarantine, without which a lock can have
// two holders. As a guard it runs only under go test. It also refuses servers that look like a live
// deployment: this process has not prepared them before, and a quarantine runs there or only some of
// them vote. It cannot tell a test's servers from live ones that have all just lost their data.
func Prepare(t TB, urls []string, opts ...redlock.Option) {
	t.Helper()
	client, err := redlock.Dial(context.Background(), urls, unobserved(opts)...)
	if err == nil {
		err = prepare(client)
	}
	if err != nil {
		t.Fatalf("redlocktest: Prepare: %v", err)
	}
}

// PrepareClients is [Prepare] with the arguments of [redlock.New]. The clients stay open.
func PrepareClients(t TB, masters []redis.UniversalClient, opts ...redlock.Option) {
	t.Helper()
	client, err := redlock.New(masters, unobserved(opts)...)
	if err == nil {
		err = prepare(client)
	}
	if err != nil {
		t.Fatalf("redlocktest: PrepareClients: %v", err)
	}
}

// unobserved keeps Prepare's own client out of the test's logs and metrics.
func unobserved(opts []redlock.Option) []redlock.Option {
	own := []redlock.Option{redlock.WithLogger(slog.New(slog.DiscardHandler)), redlock.WithObserver(nil)}
	return slices.Concat(opts, own)
}

// prepare closes client, which has checked the arguments, and shows in the end that the masters vote.
func prepare(client *redlock.Client) error {
	defer client.Close()
	if !testing.Testing() {
		return errors.New("it skips a quarantine, which is unsafe outside a test, and so runs only under go test: use Client.Ready")
	}
	settings := client.Settings()
	if settings.BestEffort { // it waits for no quarantine
		return nil
	}
	f := startFleet(client)
	defer f.Stop()
	if err := admit(f, settings.MaxTTL); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := client.Ready(ctx); err != nil {
		return fmt.Errorf("the masters give such a client no vote; if an earlier test had other settings, flush them or use another prefix: %w", err)
	}
	return nil
}
