package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/redlock"
)

const mastersVar, prefixVar, maxTTLVar = "REDLOCK_MASTERS", "REDLOCK_PREFIX", "REDLOCK_MAX_TTL"

// deployment is the masters that a command works on, and its client for them.
type deployment struct {
	flags   *pflag.FlagSet
	masters []string
	prefix  string
	wanted  duration // the MaxTTL that the user gave, if any

	client *redlock.Client
	maxTTL time.Duration // the client's
}

// newDeployment declares the flags. Their variables are read later, as a default
// would put a password into --help.
func newDeployment(flags *pflag.FlagSet) *deployment {
	d := &deployment{flags: flags}
	flags.StringArrayVar(&d.masters, "masters", nil, "`list` of host:port or URLs, separated by commas or spaces ($"+mastersVar+")")
	flags.StringVar(&d.prefix, "prefix", "", "prefix of every key ($"+prefixVar+")")
	flags.Var(&d.wanted, "max-ttl", "the deployment's longest TTL; by default the stored one ($"+maxTTLVar+")")
	return d
}

// connected makes a command's RunE of a function that needs the client.
func (d *deployment) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := d.readEnvironment(); err != nil {
			return err
		}
		maxTTL := redlock.DefaultMaxTTL
		if d.wanted.given {
			maxTTL = d.wanted.value
		}
		if err := d.dial(cmd.Context(), maxTTL); err != nil {
			return err
		}
		defer func() { _ = d.client.Close() }()
		return run(cmd.Context(), args)
	}
}

func (d *deployment) readEnvironment() error {
	if !d.flags.Changed("masters") {
		d.masters = []string{os.Getenv(mastersVar)}
	}
	if !d.flags.Changed("prefix") {
		d.prefix = os.Getenv(prefixVar)
	}
	if text := strings.TrimSpace(os.Getenv(maxTTLVar)); !d.wanted.given && text != "" {
		if err := d.wanted.Set(text); err != nil {
			return fmt.Errorf("%s: %w", maxTTLVar, err)
		}
	}
	if d.masters = splitMasters(strings.Join(d.masters, " ")); len(d.masters) == 0 {
		return errors.New("no masters: give --masters or set " + mastersVar + ", for example\n" +
			"  export " + mastersVar + "=10.0.0.1:6379,10.0.0.2:6379,10.0.0.3:6379")
	}
	return nil
}

// dial replaces the client with one of this MaxTTL, unless it has it already.
func (d *deployment) dial(ctx context.Context, maxTTL time.Duration) error {
	if d.client != nil && maxTTL == d.maxTTL {
		return nil
	}
	client, err := redlock.Dial(ctx, d.masters, redlock.WithPrefix(d.prefix), redlock.WithMaxTTL(maxTTL),
		redlock.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	if d.client != nil {
		_ = d.client.Close()
	}
	d.client, d.maxTTL = client, maxTTL
	return nil
}

// survey returns the masters' state. Unless the user gave a MaxTTL, the client
// adopts the stored one first.
func (d *deployment) survey(ctx context.Context) (redlock.Status, error) {
	status, err := d.client.Status(ctx)
	stored := storedMaxTTL(status)
	if err != nil || d.wanted.given || stored == 0 || stored == d.maxTTL {
		return status, err
	}
	if err := d.dial(ctx, stored); err != nil {
		return status, err
	}
	return d.client.Status(ctx)
}

// adopting makes a call, and again if it was refused and the stored MaxTTL turns out
// to be another. Asking first would make every call wait for frozen masters.
func (d *deployment) adopting(ctx context.Context, call func() error) error {
	tried, err := d.maxTTL, call()
	if !errors.Is(err, redlock.ErrConfig) || d.wanted.given {
		return err
	}
	status, _ := d.client.Status(ctx) // without it, the refusal stands
	if stored := storedMaxTTL(status); stored == 0 || stored == tried || d.dial(ctx, stored) != nil {
		return err
	}
	return call()
}

// storedMaxTTL returns the largest that a master has, or 0.
func storedMaxTTL(status redlock.Status) (stored time.Duration) {
	for _, m := range status.Masters {
		stored = max(stored, m.MaxTTL)
	}
	return stored
}

// quarantines returns the time left for each master that only has to wait.
func quarantines(status redlock.Status) (left []time.Duration) {
	for _, m := range status.Masters {
		if m.State == redlock.Quarantined {
			left = append(left, m.QuarantineLeft)
		}
	}
	return left
}

// checkNames catches a list of masters that the shell has split for want of quotes.
func checkNames(names ...string) error {
	for _, name := range names {
		if lower := strings.ToLower(name); isURL(name) && (strings.HasPrefix(lower, "redis") || strings.HasPrefix(lower, "unix")) {
			return errors.New("a master's URL stands where a lock's name should: put the list after --masters in quotes")
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
