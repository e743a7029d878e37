package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/redlock"
)

const (
	mastersVar, prefixVar = "REDLOCK_MASTERS", "REDLOCK_PREFIX"
	maxTTLVar, lagVar     = "REDLOCK_MAX_TTL", "REDLOCK_ADDRESS_LAG"
	roundTimeoutVar       = "REDLOCK_ROUND_TIMEOUT"
	bestEffortVar         = "REDLOCK_BEST_EFFORT"
)

// deployment is the masters that a command works on, and its client for them.
type deployment struct {
	flags   *pflag.FlagSet
	masters masterList
	prefix  string
	// The client never goes by the stored MaxTTL: that is gone on the day that it matters.
	maxTTL, maxTTLFlag duration
	lag, roundTimeout  duration
	bestEffort         toggle
	access             access

	client *redlock.Client
}

// newDeployment declares the flags. Their variables are read later, as a default
// would put a password into --help.
func newDeployment(flags *pflag.FlagSet) *deployment {
	d := &deployment{flags: flags, maxTTL: duration{value: redlock.DefaultMaxTTL}}
	flags.Var(&d.masters, "masters", "`list` of host:port or URLs, separated by commas or spaces ($"+mastersVar+")")
	flags.StringVar(&d.prefix, "prefix", "", "prefix of every key ($"+prefixVar+")")
	flags.Var(&d.maxTTLFlag, "max-ttl", "the deployment's longest TTL, if it is not 10s ($"+maxTTLVar+")")
	flags.Var(&d.lag, "address-lag", "promise that all clients see a primary's address move within this time, so that no replica need answer ($"+lagVar+")")
	flags.Var(&d.roundTimeout, "round-timeout", "how long to wait for the masters' answers; 1s unless MaxTTL is under 3s ($"+roundTimeoutVar+")")
	flags.VarPF(&d.bestEffort, "best-effort", "",
		"no quarantine and long TTLs, but maybe two holders after a restart or failover ($"+bestEffortVar+")").NoOptDefVal = "true"
	d.access.declare(flags)
	return d
}

// connected makes a command's RunE of a function that needs the client.
func (d *deployment) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := d.readEnvironment(cmd); err != nil {
			return err
		}
		opts, err := d.clientOptions()
		if err != nil {
			return err
		}
		client, err := redlock.Dial(cmd.Context(), d.masters, opts...)
		if err != nil {
			return err
		}
		defer client.Close()
		d.client = client
		err = run(cmd.Context(), args)
		if err != nil {
			d.access.explainQuotes(cmd.Context(), client)
		}
		return err
	}
}

func (d *deployment) clientOptions() ([]redlock.Option, error) {
	opts, err := d.access.options()
	if err != nil {
		return nil, err
	}
	opts = append(opts, redlock.WithPrefix(d.prefix), redlock.WithMaxTTL(d.maxTTL.value), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	opts = append(opts, redlock.WithAddressLag(d.lag.value))
	if d.roundTimeout.given {
		opts = append(opts, redlock.WithRoundTimeout(d.roundTimeout.value))
	}
	if d.bestEffort.on {
		opts = append(opts, redlock.WithBestEffort())
	}
	return opts, nil
}

// changesMaxTTL annotates a command whose --max-ttl is the value to come. Until then
// leases may be as long as the variable says, so the flag lowers no quarantine.
const changesMaxTTL = "changes-max-ttl"

func (d *deployment) readEnvironment(cmd *cobra.Command) error {
	if err := mendVariableNames(); err != nil {
		return err
	}
	if d.maxTTLFlag.given && cmd.Annotations[changesMaxTTL] == "" {
		d.maxTTL = d.maxTTLFlag
	}
	err := cmp.Or(
		d.settlePrefix(),
		readVariable(mastersVar, &d.masters, d.flags.Changed("masters")),
		readVariable(maxTTLVar, &d.maxTTL, d.maxTTL.given),
		readVariable(lagVar, &d.lag, d.lag.given),
		readVariable(roundTimeoutVar, &d.roundTimeout, d.roundTimeout.given),
		readVariable(bestEffortVar, &d.bestEffort, d.bestEffort.given),
	)
	if err != nil {
		return err
	}
	d.maxTTL.value = max(d.maxTTL.value, d.maxTTLFlag.value)
	return d.masters.check()
}

// settlePrefix takes the prefix from its flag, or else from its variable.
func (d *deployment) settlePrefix() (err error) {
	if d.flags.Changed("prefix") {
		return requireBare("--prefix", d.prefix)
	}
	d.prefix, err = readPrefix()
	return err
}

// readVariable sets a value from its variable, unless a flag has given it.
func readVariable(name string, value pflag.Value, given bool) error {
	text := variable(name)
	if given || text == "" {
		return nil
	}
	if err := value.Set(text); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// adviseMode explains a quarantine that may never end: on masters that have only best-effort locks, nothing begins it.
func adviseMode(err error) error {
	if redlock.CauseOf(err) != redlock.CauseQuarantine {
		return err
	}
	return fmt.Errorf("%w; for best-effort locks, add --best-effort", err)
}

// startReady runs Client.Ready until ctx ends, and delivers its result once.
func (d *deployment) startReady(ctx context.Context) <-chan error {
	ready := make(chan error, 1)
	go func() { ready <- d.client.Ready(ctx) }()
	return ready
}

// answering returns how many masters answer, whether or not they can vote.
func answering(status redlock.Status) (n int) {
	for _, m := range status.Masters {
		if m.RunID != "" {
			n++
		}
	}
	return n
}

func voters(status redlock.Status) string {
	return fmt.Sprintf("%d of %s can vote", status.Voting, count(len(status.Masters), "master"))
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
