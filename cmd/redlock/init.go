package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

// preparer is one use of `redlock init`.
type preparer struct {
	*deployment
	patience  duration
	servers   *pflag.Flag
	size      int
	isNew     bool
	countdown countdown
}

func initCommand(d *deployment) *cobra.Command {
	p := &preparer{deployment: d, patience: duration{value: 5 * time.Second}}
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Prepare the masters, and wait until they can vote",
		Long: `Start the quarantine of every master that is new or has lost its data, and wait
until it is over. Without --servers and --new, this is safe at any time.

With --max-ttl, store that value, which needs an answer from every master and
ends no lease. To raise it, first give all clients the new MaxTTL. To lower it,
give it to them afterwards. Without the flag it is kept.

A primary at a plain address votes only while enough of the replicas that it has
had answer. After you have stopped some for good, --servers says how many servers
are left, the primary included. That costs a quarantine. It also lowers the stored
address lag to this command's own.

A server behind a host name that has run for long waits 30 s more at first, in case
another still serves clients whose DNS is late. --new says that there is no other.`,
		Annotations: map[string]string{changesMaxTTL: "yes"},
		Example:     "  redlock init\n  redlock init --max-ttl 30s\n  redlock init --servers 1",
		Args:        cobra.NoArgs,
		RunE:        d.connected(p.run),
	}
	cmd.Flags().VarP(&p.patience, "wait", "w", "how many `seconds` to wait for a majority to answer")
	cmd.Flags().IntVar(&p.size, "servers", 0, "how many servers each primary's group has now, at most; those removed must be stopped")
	cmd.Flags().BoolVar(&p.isNew, "new", false, "state that no other server has been behind the masters' host names")
	p.servers = cmd.Flag("servers")
	return cmd
}

func (p *preparer) run(ctx context.Context, _ []string) error {
	if p.bestEffort.on {
		return errors.New("best-effort locks need no init, as they have no quarantine and store no MaxTTL: " +
			"wait for the masters with `redlock ready -w 60`, or prepare them for strict locks with --best-effort=false")
	}
	status, err := p.awaitAnswers(ctx)
	if err != nil {
		return err
	}
	if err := p.declare(ctx); err != nil {
		return err
	}
	// A variable that a shell has long had must not change a live deployment.
	if stored := storedMaxTTL(status); p.maxTTLFlag.given {
		if err := p.setMaxTTL(ctx, status, p.maxTTLFlag.value.Truncate(time.Millisecond)); err != nil {
			return err
		}
	} else if p.maxTTL.given && stored != 0 && stored < p.maxTTL.value {
		say("keeping the stored MaxTTL of %v, though %s is %v; only --max-ttl changes it", stored, maxTTLVar, p.maxTTL.value)
	}
	status, err = p.awaitVotes(ctx)
	if err != nil {
		return err
	}
	for _, fault := range faults(status) {
		say("%s", fault)
	}
	out := newPage()
	out.line(green, "Ready: %s. MaxTTL is %v.", voters(status), storedMaxTTL(status))
	return out.print()
}

// declare passes on what the operator has said of the masters.
func (p *preparer) declare(ctx context.Context) error {
	if p.servers.Changed {
		if err := p.client.SetServers(ctx, p.size); err != nil {
			return err
		}
	}
	if p.isNew {
		return p.client.DeclareNew(ctx)
	}
	return nil
}

// awaitAnswers returns the masters' state once a majority answers. They may be starting.
func (p *preparer) awaitAnswers(ctx context.Context) (redlock.Status, error) {
	for began := time.Now(); ; server.Sleep(ctx, longestPoll) {
		status, err := p.client.Status(ctx)
		failing := 0
		for _, m := range status.Masters {
			if m.RunID == "" && m.State != redlock.Misconfigured {
				failing++
			}
		}
		switch {
		case err != nil || answering(status) >= status.Majority:
			return status, err
		case answering(status)+failing < status.Majority:
			return status, fmt.Errorf("%w: %s", redlock.ErrConfig, strings.Join(faults(status), "; "))
		case time.Since(began) >= p.patience.value:
			return status, noMajority(status)
		}
	}
}

func (p *preparer) setMaxTTL(ctx context.Context, status redlock.Status, target time.Duration) error {
	differs := slices.ContainsFunc(status.Masters, func(m redlock.MasterStatus) bool { return m.MaxTTL != 0 && m.MaxTTL != target })
	absent := slices.ContainsFunc(status.Masters, func(m redlock.MasterStatus) bool { return m.RunID == "" })
	if absent && !differs { // a deploy script goes on while a master is down
		say("MaxTTL cannot be checked on every master; if a change was cut short, run this again when all answer")
		return nil
	}
	stored := cmp.Or(storedMaxTTL(status), p.maxTTL.value) // which new masters are given first
	if stored <= target {
		return p.client.SetMaxTTL(ctx, target)
	}
	defer p.countdown.clear()
	done, end := make(chan error, 1), time.Now().Add(stored)
	go func() { done <- p.client.SetMaxTTL(ctx, target) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(longestPoll):
			p.countdown.show(fmt.Sprintf("lowering MaxTTL from %v to %v, once longer leases have run out", stored, target), time.Until(end))
		}
	}
}

// awaitVotes waits until a majority can vote, and no master that answers is in quarantine.
func (p *preparer) awaitVotes(ctx context.Context) (redlock.Status, error) {
	defer p.countdown.clear()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ready := p.startReady(ctx)
	for isReady, hopeful := false, time.Now(); ; {
		select {
		case err := <-ready:
			isReady = err == nil
			if !isReady {
				return redlock.Status{}, err
			}
		case <-time.After(longestPoll):
		}
		status, err := p.client.Status(ctx)
		waits := quarantines(status)
		switch {
		case err != nil || isReady && len(waits) == 0 && status.Voting >= status.Majority:
			return status, err
		case status.Voting+len(waits) >= status.Majority:
			hopeful = time.Now()
		case time.Since(hopeful) >= p.patience.value:
			return status, noMajority(status)
		}
		if len(waits) > 0 {
			p.countdown.show(count(len(waits), "master")+" in quarantine", slices.Max(waits))
		}
	}
}

func faults(status redlock.Status) (list []string) {
	for _, m := range status.Masters {
		if m.Err != nil && m.Cause != redlock.CauseQuarantine {
			list = append(list, fmt.Sprintf("%s cannot vote: %v", m.Addr, m.Err))
		}
	}
	return list
}

func noMajority(status redlock.Status) error {
	return fmt.Errorf("%w: %s", redlock.ErrNoQuorum, strings.Join(faults(status), "; "))
}

// countdown rewrites one line on a terminal. A log gets a line now and then.
type countdown struct {
	inPlace bool
	shown   time.Time
}

func (c *countdown) show(what string, left time.Duration) {
	left = max(left+time.Second-1, 0).Truncate(time.Second)
	c.inPlace = takesEscapes(os.Stderr)
	if c.inPlace {
		fmt.Fprintf(os.Stderr, "\r%s: %v\x1b[K", what, left)
	} else if time.Since(c.shown) >= 5*time.Second {
		say("%s: %v", what, left)
		c.shown = time.Now()
	}
}

func (c *countdown) clear() {
	if c.inPlace {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	*c = countdown{}
}
