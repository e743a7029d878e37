package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

// anyMajority stands for a master's index when no address is given.
const anyMajority = -1

// gate is one use of `redlock ready`.
type gate struct {
	*deployment
	patience duration
	master   int // an index into the list, or anyMajority

	returned bool  // Client.Ready has
	refusal  error // what it returned
}

func readyCommand(d *deployment) *cobra.Command {
	g := &gate{deployment: d, master: anyMajority}
	cmd := &cobra.Command{
		Use:   "ready [ADDR]",
		Short: "Succeed only if a master, or a majority, can vote",
		Long: `Start a quarantine that is due, end one whose time is over, and say whether the
master ADDR can vote; without ADDR, whether a majority can. It is for readiness
probes, and for the wait between two masters' restarts.

ADDR is a master as it is written in the list, or as doctor shows it.

Exit status: 0 if it can vote; 69 if not; 64 if the arguments or the set-up are wrong.`,
		Example: "  redlock ready\n  redlock ready -w 60 10.0.0.1:6379",
		Args:    cobra.MaximumNArgs(1),
		RunE:    d.connected(g.run),
	}
	cmd.Flags().VarP(&g.patience, "wait", "w", "how many `seconds` to keep trying")
	return cmd
}

func (g *gate) run(ctx context.Context, args []string) error {
	status, err := g.client.Status(ctx)
	if err != nil {
		return err
	}
	if len(args) > 0 {
		g.master, err = findMaster(unwrap(args[0]), g.masters, status)
		if err != nil {
			return err
		}
	}
	status, err = g.await(ctx, status)
	if err != nil {
		return err
	}
	out, verdict := newPage(), "Ready"
	if g.bestEffort.on {
		verdict = "Ready for best effort"
	}
	if g.master == anyMajority {
		out.line(green, "%s: %s.", verdict, voters(status))
	} else {
		out.line(green, "%s: %s can vote.", verdict, status.Masters[g.master].Addr)
	}
	return out.print()
}

// await has Client.Ready start and end quarantines, and watches the result. It cannot
// just wait for that call, which returns without a minority, and never without a majority.
func (g *gate) await(ctx context.Context, status redlock.Status) (redlock.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ready := g.startReady(ctx)
	began := time.Now()
	for asked := began; ; {
		select {
		case g.refusal = <-ready:
			g.returned = true
		case <-time.After(shortestPoll):
		}
		working := g.hasWork(status) && asked.Sub(began) < g.workLimit()
		if !working {
			err := g.verdict(status)
			if err == nil || errors.Is(err, redlock.ErrConfig) || time.Since(began) >= g.patience.value {
				return status, err
			}
			server.Sleep(ctx, min(longestPoll, g.patience.value-time.Since(began)))
		}
		asked = time.Now()
		var err error
		status, err = g.client.Status(ctx)
		if err != nil {
			return status, err
		}
	}
}

// workLimit is how long an answer is put off for what the client has yet to do. That
// takes milliseconds, but a round timeout or two beside a frozen master.
func (g *gate) workLimit() time.Duration { return 5 * max(g.roundTimeout.value, time.Second) }

// hasWork reports whether the client is about to change something that was asked about.
func (g *gate) hasWork(status redlock.Status) bool {
	masters := status.Masters
	if g.master != anyMajority {
		masters = masters[g.master : g.master+1]
	}
	mayAdmit := answering(status) >= status.Majority
	due := slices.ContainsFunc(masters, func(m redlock.MasterStatus) bool {
		return m.Cause == redlock.CauseQuarantine && m.Unmarked || outwaited(m) && mayAdmit
	})
	return due || g.unconfirmed(status)
}

// unconfirmed reports whether only Status says that a majority can vote. Of a Redis
// Cluster it sees one slot on each node, and Client.Ready sees them all.
//
// So if one Cluster among several is asked about, it is judged by those slots only.
func (g *gate) unconfirmed(status redlock.Status) bool {
	return status.Voting >= status.Majority && !g.returned
}

// verdict returns why the gate is shut, or nil.
func (g *gate) verdict(status redlock.Status) error {
	var err error
	if g.master == anyMajority {
		err = g.majorityVerdict(status)
	} else {
		err = masterVerdict(status.Masters[g.master], status)
	}
	switch {
	case err != nil || status.Voting < status.Majority: // one master may be ready alone
		return err
	case g.unconfirmed(status):
		return fmt.Errorf("%w: some slots are in quarantine, or could not be checked in time", redlock.ErrNoQuorum)
	}
	return g.refusal
}

func (g *gate) majorityVerdict(status redlock.Status) error {
	if g.refusal != nil || status.Voting >= status.Majority {
		return g.refusal
	}
	var causes []string
	usable := len(status.Masters)
	for _, m := range status.Masters {
		if m.State != redlock.Voting {
			causes = append(causes, m.Addr+": "+obstacle(m, status))
		}
		if m.State == redlock.Misconfigured {
			usable--
		}
	}
	verdict := redlock.ErrNoQuorum
	if usable < status.Majority {
		verdict = redlock.ErrConfig
	}
	return fmt.Errorf("%w: %s (%s)", verdict, voters(status), strings.Join(causes, "; "))
}

func masterVerdict(m redlock.MasterStatus, status redlock.Status) error {
	if m.State == redlock.Voting {
		return nil
	}
	cause := fmt.Errorf("%s cannot vote: %s", m.Addr, obstacle(m, status))
	if m.State == redlock.Misconfigured {
		return fmt.Errorf("%w: %w", redlock.ErrConfig, cause)
	}
	return &exitError{code: exitNoQuorum, cause: cause}
}

// obstacle says why a master gives no vote.
func obstacle(m redlock.MasterStatus, status redlock.Status) string {
	switch {
	case !outwaited(m):
		return reason(m.Err)
	case answering(status) < status.Majority:
		return fmt.Sprintf("its quarantine is over, but ending it needs an answer from %d of %d masters", status.Majority, len(status.Masters))
	}
	return "its quarantine is over, but has not been ended"
}

// outwaited reports whether a master's quarantine is over, and only has to be ended.
func outwaited(m redlock.MasterStatus) bool {
	return m.Cause == redlock.CauseQuarantine && !m.Unmarked && m.QuarantineLeft == 0
}
