package redlock

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

const (
	// mostRevokeRounds bounds the chase of a lease that is resumed again and again.
	mostRevokeRounds = 8
	// revokeEvery is how often a revocation is repeated until its holder has gone.
	revokeEvery = 100 * time.Millisecond
)

// Revoke ends every present hold on a name, and returns their holders once they have
// gone. Each learns of it at its next renewal, and has gone when it unlocks or its
// validity ends. So the call takes up to one TTL, and longer if masters lose their data
// meanwhile. [HoldAtLeast] is cut to one TTL, on this name only. Whoever takes the name
// next is left alone.
//
// A revocation leaves a tombstone on a majority for two TTLs, even where the vote is absent, so that
// no renewal can put the vote back. The vote itself stays, because its holder may still be at work.
//
// An error means that a holder may go on. It is [ErrHeld] if ctx ends while one is still
// there, and [ErrNoQuorum] if too few masters can tell. The holders are returned with it
// if a majority has stored their revocation. That stays in force unless those masters
// lose their data.
func (c *Client) Revoke(ctx context.Context, name string) (revoked []Holder, err error) {
	return c.revoke(ctx, name, (*ledger.Claim).Revoke)
}

// ForceRevoke is [Client.Revoke] for holders that are known to be dead. It frees the name at
// once, whatever is left of a TTL or of [HoldAtLeast], and in either mode.
//
// That may give a second holder. One that is alive after all goes on with a valid lease until its
// next renewal, and for longer if the masters lose their data before then. The next holder has a
// higher token, so a resource that checks tokens stays safe.
func (c *Client) ForceRevoke(ctx context.Context, name string) (revoked []Holder, err error) {
	return c.revoke(ctx, name, (*ledger.Claim).ForceRevoke)
}

// revoking makes the request that revokes a vote, with or without force.
type revoking func(*ledger.Claim) ledger.Request

func (c *Client) revoke(ctx context.Context, name string, repeat revoking) (revoked []Holder, err error) {
	err = c.call(ctx, name, func(ctx context.Context) *failure {
		r := revocation{client: c, name: name, repeat: repeat}
		err := r.begin(ctx)
		if err != nil {
			return err
		}
		revoked = r.holders
		return r.seeThrough(ctx)
	})
	return revoked, err
}

// revocation is one call of Revoke or ForceRevoke.
type revocation struct {
	client  *Client
	name    string
	repeat  revoking
	holders []Holder
	votes   []ledger.Vote // that are not yet known to have gone
}

// begin revokes the votes that it sees. It looks again if one may have been resumed in
// between, under a new vote. It never uses force: a waiter would take the name, and the
// next look would revoke that one too.
func (r *revocation) begin(ctx context.Context) *failure {
	for range mostRevokeRounds {
		info, seen, err := r.client.look(ctx, r.name, ledger.Exact)
		if err != nil {
			return err
		}
		if len(info.Holders) > 0 {
			r.holders = info.Holders
		}
		for i := range r.holders {
			r.holders[i].Revoked = true
		}
		r.votes = nil
		for _, s := range seen {
			r.votes = append(r.votes, s.Vote)
		}
		rounds, err := r.tell(ctx, (*ledger.Claim).Revoke)
		if err != nil {
			return err
		}
		escaped := slices.ContainsFunc(rounds, func(round *fleet.Round) bool { return round.Absent() != 0 })
		if !escaped {
			return nil
		}
	}
	return &failure{verdict: ErrHeld, name: r.name, detail: "it changed hands each time before it could be revoked"}
}

// tell has a majority store the revocation of each vote, in quarantine or not.
func (r *revocation) tell(ctx context.Context, request revoking) ([]*fleet.Round, *failure) {
	f := r.client.fleet
	var rounds []*fleet.Round
	for _, vote := range r.votes {
		claim := ledger.Claim{Layout: f.Layout(), Keys: []string{r.client.prefix + r.name}, Vote: vote}
		rounds = append(rounds, f.Tell(request(&claim), f.All()))
	}
	for _, round := range rounds {
		if round.Heard(ctx).Outcome() != quorum.Won {
			return nil, roundFailure(r.name, round)
		}
	}
	return rounds, nil
}

// seeThrough repeats the revocation until the votes have gone. Once is not enough: a master
// that restarts forgets it, and the holder's next renewal would put its vote back for good.
func (r *revocation) seeThrough(ctx context.Context) *failure {
	held := &failure{verdict: ErrHeld, name: r.name, detail: "it has been revoked, but its holder has not gone yet"}
	obstacle, giveUpAt := held, time.Now().Add(r.patience())
	for len(r.votes) > 0 {
		r.client.sleep(ctx, revokeEvery)
		if ctx.Err() != nil || time.Now().After(giveUpAt) {
			return obstacle
		}
		rounds, err := r.tell(ctx, r.repeat)
		if slices.ContainsFunc(rounds, showsResumption) {
			return &failure{verdict: ErrHeld, name: r.name, detail: "a master forgot the revocation, and the lease may have been resumed since"}
		}
		if err == nil {
			err = r.dropGone(ctx, rounds)
		}
		switch {
		case err == nil:
			obstacle = held
		case ctx.Err() == nil: // a round that was cut short says less than the one before it
			obstacle = err
		}
	}
	return nil
}

// patience leaves time for a quarantine, and for a holder that renews once in spite of the revocation.
func (r *revocation) patience() time.Duration {
	var longest time.Duration
	for _, vote := range r.votes {
		longest = max(longest, vote.TTL)
	}
	return 2*longest + 2*r.client.maxTTL + time.Second
}

// showsResumption reports whether a repeat found the tombstone that Resume leaves, in place of
// its own. A ledger in quarantine allows no Resume, so there it is that of a release.
func showsResumption(repeat *fleet.Round) bool {
	return slices.ContainsFunc(repeat.Ballots(), func(b fleet.Ballot) bool {
		return b.Reply.Absent && b.Reply.View.Standing == ledger.Admitted
	})
}

// dropGone drops each vote that a majority lacks, after the rounds that revoked them. No
// valid lease can then rest on it. A master in quarantine has no say, as it may have
// forgotten the vote; nor has one that missed the round, where the holder could put it back;
// nor one whose clock has just stepped ahead, where the vote may have ended before the lease.
func (r *revocation) dropGone(ctx context.Context, rounds []*fleet.Round) *failure {
	f := r.client.fleet
	var informed, early quorum.Set
	var failed *fleet.Round
	standsOn := map[ledger.ID]quorum.Set{}
	readings, _ := f.Records(ctx, r.client.prefix+r.name, ledger.Exact)
	for i, reading := range readings {
		if reading.Err != nil {
			failed = reading.Round
			continue
		}
		informed |= quorum.Of(i)
		if reading.Round.Ballots()[i].Reply.View.Steps.Early > 0 {
			early |= quorum.Of(i)
		}
		for _, vote := range reading.Votes {
			standsOn[vote.ID] |= quorum.Of(i)
		}
	}
	if informed.Len() < f.Majority() {
		return roundFailure(r.name, failed)
	}
	var left []ledger.Vote
	for i, vote := range r.votes {
		lacking := informed & rounds[i].Tally().Yes &^ early &^ standsOn[vote.ID]
		if !rounds[i].Tally().Wins(lacking) {
			left = append(left, vote)
		}
	}
	r.votes = left
	return nil
}
