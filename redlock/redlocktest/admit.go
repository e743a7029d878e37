package redlocktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// mostSteps is two, and room for those that a running client or another Prepare forestalls.
const mostSteps = 10

// startPatience is how long a server may take to come up. This package's tests shorten it.
var startPatience = 10 * time.Second

// startPause is the time between two looks at a server that is not up yet.
const startPause = 20 * time.Millisecond

// shardState is one shard's ledger on one master.
type shardState struct {
	ledger.State
	master, shard int
	addr          string
	place         place
}

func (s shardState) admitted() bool { return s.Standing == ledger.Admitted }

func (s shardState) needsStamp() bool { return !s.admitted() && s.Standing != ledger.Quarantined }

// admit takes the ledgers through a quarantine of no length. It uses the verbs that clients
// do, which change a ledger only if it is still as it was seen.
func admit(f *fleet.Fleet, maxTTL time.Duration) error {
	states, err := surveyIfUnused(f)
	if err != nil {
		return err
	}
	for range mostSteps {
		states = slices.DeleteFunc(states, shardState.admitted)
		if len(states) == 0 {
			return nil
		}
		allAdmitted, err := step(f, states, maxTTL)
		if err != nil || allAdmitted {
			return err
		}
		states, err = survey(f)
		if err != nil {
			return err
		}
	}
	return errors.New("the masters keep losing their data: is a parallel test flushing them?")
}

// step admits none before all are stamped, so that a Prepare in another process never finds
// an admitted ledger beside an empty one.
func step(f *fleet.Fleet, states []shardState, maxTTL time.Duration) (allAdmitted bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	terms := ledger.QuarantineTerms{Limits: ledger.Limits{MaxTTL: maxTTL, TTLCap: maxTTL}, Basis: ledger.Set}
	stamping := slices.ContainsFunc(states, shardState.needsStamp)
	rounds := make([]*fleet.Round, len(states))
	for i, s := range states {
		request := ledger.Stamp(s.shard, s.State, terms)
		if !stamping {
			floor, _ := f.Time(s.shard, time.Now()) // the ledger's own top is a floor too
			request = ledger.AdmitProven(s.shard, s.State, floor)
		}
		rounds[i] = f.Tell(request, quorum.Of(s.master))
	}
	allAdmitted = !stamping
	for i, s := range states {
		reply := rounds[i].Heard(ctx).Ballots()[s.master].Reply
		if reply.Status == ledger.NotDone {
			return false, fmt.Errorf("%s: %w", s.addr, rounds[i].Cause(s.master))
		}
		allAdmitted = allAdmitted && reply.Status == ledger.Done
	}
	return allAdmitted, nil
}

// surveyOnceUp waits for servers that are still starting. A container's port may refuse or drop
// connections at first, and a server may be loading its data. No wait mends a wrong set-up.
func surveyOnceUp(f *fleet.Fleet) ([]shardState, error) {
	deadline := time.Now().Add(startPatience)
	for {
		states, err := survey(f)
		if err == nil || faults.IsConfig(err) {
			return states, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("after waiting %v for the servers: %w", startPatience, err)
		}
		time.Sleep(startPause)
	}
}

// survey asks each master by itself, since a round for all would not wait for a slow one.
func survey(f *fleet.Fleet) ([]shardState, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	f.Contact(ctx, f.Layout().Shards()[0]) // a Cluster's nodes are unknown before
	var states []shardState
	var rounds []*fleet.Round
	for index, m := range f.Masters() {
		for _, shard := range f.Layout().Shards() {
			states = append(states, shardState{master: index, shard: shard, addr: m.Name})
			rounds = append(rounds, f.Tell(ledger.Probe(shard), quorum.Of(index)))
		}
	}
	for i, round := range rounds {
		s := &states[i]
		reply := round.Heard(ctx).Ballots()[s.master].Reply
		probed, err := ledger.ParseProbe(reply.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.addr, cmp.Or(round.Cause(s.master), err))
		}
		s.State, s.place = probed.State, place{reply.View.Server.RunID, s.addr, f.Layout().Prefix}
	}
	return states, f.BadList()
}
