package redlocktest

import (
	"context"
	"errors"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/redlock"
)

// Lose makes a lease be lost now, as if its holder had been paused past its TTL.
// When it returns, the lease's context has ended with [redlock.ErrLost], which
// Unlock and Do report too, and a [Bed.Rival] can take the lock with a higher token.
// Other readers or permits of the name stand. A lease that has ended is left as it is.
//
// Inside Do, [redlock.FromContext] gives the lease. A majority of the masters must be up.
func (b *Bed) Lose(lease *redlock.Lease) {
	b.t.Helper()
	if lease == nil {
		b.t.Fatalf("redlocktest: Lose was given a nil lease")
	}
	err := b.lose(lease)
	if lease.Err() == nil {
		b.t.Fatalf("redlocktest: cannot lose the lease on %q: %v", lease.Name(), err)
	}
}

func (b *Bed) lose(lease *redlock.Lease) error {
	if lease.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	f := startFleet(b.Client)
	defer f.Stop()
	claim, err := findClaim(ctx, f, b.settings.Prefix+lease.Name(), lease.Token())
	if err != nil {
		return err
	}
	// The holder learns first, so that its lease never overlaps a rival's.
	f.Tell(claim.Revoke(), f.All()).Heard(ctx)
	err = lease.Extend(ctx)
	// A release goes only where its claim has been, so a renewal, which is refused, leads the way.
	f.Tell(claim.Renew(0), f.All()).Heard(ctx)
	f.Tell(claim.Release(ledger.ReleaseOptions{}), f.All()).Heard(ctx)
	return err
}

// findClaim returns the vote behind a lease, with every key that it stands on.
func findClaim(ctx context.Context, f *fleet.Fleet, key string, token int64) (*ledger.Claim, error) {
	keys, missed := f.Keys(ctx)
	if missed != nil {
		return nil, errors.New("a majority of the masters must be up")
	}
	claim, most := &ledger.Claim{Layout: f.Layout()}, 0
	for _, seen := range votesOn(ctx, f, key) {
		// After a local hand-over, the masters still show an earlier token. A rival's
		// try may stand beside it, but on fewer masters.
		if (seen.Token == token || seen.Kind == ledger.Exclusive && seen.Token < token) && seen.masters > most {
			claim.Vote, most = seen.Vote, seen.masters
		}
	}
	if most == 0 {
		return nil, errors.New("it was not taken on these masters")
	}
	for _, key := range keys {
		if _, stands := votesOn(ctx, f, key)[claim.Vote.ID]; stands {
			claim.Keys = append(claim.Keys, key)
		}
	}
	if len(claim.Keys) == 0 {
		return nil, errors.New("its vote has gone")
	}
	return claim, nil
}

type sighting struct {
	ledger.Vote // with the highest token that a master shows
	masters     int
}

func votesOn(ctx context.Context, f *fleet.Fleet, key string) map[ledger.ID]sighting {
	votes := map[ledger.ID]sighting{}
	records, _ := f.Records(ctx, key, ledger.Exact)
	for _, record := range records { // empty for a master that is down
		for _, vote := range record.Votes {
			vote.Token = max(vote.Token, votes[vote.ID].Token)
			votes[vote.ID] = sighting{vote.Vote, votes[vote.ID].masters + 1}
		}
	}
	return votes
}
