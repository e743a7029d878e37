package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/redlock"
)

func doctorCommand(d *deployment) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the masters, and say how to mend what is wrong",
		Long: `Check each master's reachability, latency, version, identity, role, quarantine,
clock, eviction policy, ACL and MaxTTL, and that it takes writes. It changes no lock.
Like any strict client, it records a group's size and any --address-lag.

Exit status: 0 if locking is safe and possible; 69 if no majority can vote;
1 if a server is listed twice. So it passes while a minority is down or in
quarantine: to wait for a restarted master, use "redlock ready -w 60 ADDR".`,
		Example: "  redlock doctor\n  redlock doctor --json | jq .may_fail",
		Args:    cobra.NoArgs,
		RunE: d.connected(func(ctx context.Context, _ []string) error {
			status, err := d.client.Status(ctx)
			if err != nil {
				return err
			}
			report, out := d.diagnose(status), newPage()
			if asJSON {
				out.json(report)
			} else {
				report.draw(out)
			}
			return cmp.Or(out.print(), error(&exitError{code: report.exitCode}))
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

type doctorReport struct {
	OK         bool           `json:"ok"`
	BestEffort bool           `json:"best_effort"`
	Voting     int            `json:"voting"`
	Majority   int            `json:"majority"`
	MayFail    int            `json:"may_fail"`
	Summary    string         `json:"summary"`
	Masters    []masterReport `json:"masters"`
	exitCode   int
}

type masterReport struct {
	Addr             string              `json:"addr"`
	State            redlock.MasterState `json:"state"`
	Version          string              `json:"version,omitempty"`
	LatencyMS        float64             `json:"latency_ms"`
	ClockOffsetMS    float64             `json:"clock_offset_ms"`
	MaxTTLMS         *float64            `json:"max_ttl_ms,omitempty"` // nil if it was not read
	QuarantineLeftMS float64             `json:"quarantine_left_ms"`
	EvictionPolicy   string              `json:"eviction_policy,omitempty"`
	Findings         []finding           `json:"findings"`
	status           redlock.MasterStatus
}

func (d *deployment) diagnose(status redlock.Status) doctorReport {
	r, duplicates := doctorReport{Majority: status.Majority, BestEffort: d.bestEffort.on}, false
	unmarked := 0 // best-effort clients leave a master so for ever
	for _, m := range status.Masters {
		e := exam{MasterStatus: m, largest: storedMaxTTL(status), own: d.maxTTL, bestEffort: r.BestEffort, findings: []finding{}}
		e.run()
		if e.State == redlock.Voting {
			r.Voting++
		}
		if m.Unmarked {
			unmarked++
		}
		duplicates = duplicates || m.Cause == redlock.CauseDuplicate
		report := masterReport{
			Addr: m.Addr, State: e.State, Version: m.Version, LatencyMS: milliseconds(m.Latency), ClockOffsetMS: milliseconds(m.ClockOffset),
			QuarantineLeftMS: milliseconds(m.QuarantineLeft), EvictionPolicy: m.EvictionPolicy, Findings: e.findings, status: m,
		}
		if !r.BestEffort {
			report.MaxTTLMS = new(milliseconds(m.MaxTTL))
		}
		r.Masters = append(r.Masters, report)
	}
	tally := fmt.Sprintf("%d of %s can vote, and a majority is %d", r.Voting, count(len(r.Masters), "master"), r.Majority)
	switch {
	case duplicates:
		r.exitCode, r.Summary = exitFailure, "Locking is refused while a server is listed twice."
	case r.Voting < r.Majority && !r.BestEffort && unmarked >= r.Majority:
		r.exitCode = exitNoQuorum
		r.Summary = "Strict locking is not possible: " + tally + ". If these masters are only for best-effort locks, add --best-effort."
	case r.Voting < r.Majority:
		r.exitCode, r.Summary = exitNoQuorum, "Locking is not possible: "+tally+"."
	default:
		r.OK, r.MayFail = true, r.Voting-r.Majority
		r.Summary = fmt.Sprintf("Locking works: %s. %s may fail.", tally, count(r.MayFail, "more master"))
	}
	if r.BestEffort {
		r.Summary += " This is for best effort: versions, eviction, restarts and servers listed twice were not checked."
	}
	return r
}

func (r doctorReport) draw(out *page) {
	colours := map[redlock.MasterState]colour{redlock.Voting: green, redlock.Quarantined: yellow}
	rows := [][]cell{cells(bold, "MASTER", "STATE", "VERSION", "LATENCY", "CLOCK", "MAXTTL", "EVICTION")}
	for _, m := range r.Masters {
		facts := cells(plain, "-", "-", "-", "-", "-")
		switch s := m.status; {
		case s.RunID == "":
		case r.BestEffort:
			facts = cells(plain, "-", brief(s.Latency).String(), brief(s.ClockOffset).String(), "-", "-")
		default:
			facts = cells(plain, s.Version, brief(s.Latency).String(), brief(s.ClockOffset).String(),
				cmp.Or((&duration{value: s.MaxTTL}).String(), "-"), cmp.Or(s.EvictionPolicy, "none"))
		}
		rows = append(rows, append([]cell{{m.Addr, plain}, {string(m.State), cmp.Or(colours[m.State], red)}}, facts...))
	}
	out.table("", rows)
	for _, m := range r.Masters {
		if len(m.Findings) > 0 {
			out.WriteByte('\n')
			out.line(bold, "%s", m.Addr)
		}
		for _, f := range m.Findings {
			label := cell{string(f.Severity), yellow}
			if f.Severity == fault {
				label.colour = red
			}
			out.table("  ", [][]cell{{label, {f.Problem, plain}}, cells(plain, "mend", f.Mend)})
		}
	}
	out.WriteByte('\n')
	quarantined := slices.ContainsFunc(r.Masters, func(m masterReport) bool { return m.State == redlock.Quarantined })
	if r.OK && quarantined {
		out.line(yellow, "Before restarting another master, wait for each one in quarantine: `redlock ready -w 60 ADDR`.")
	}
	switch {
	case !r.OK:
		out.line(red, "%s", r.Summary)
	case r.MayFail == 0:
		out.line(yellow, "%s", r.Summary)
	default:
		out.line(green, "%s", r.Summary)
	}
}
