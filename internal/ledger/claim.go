package ledger

import "time"

// Claim is one vote on its keys, from the acquire to the release. All keys lie
// in one shard.
type Claim struct {
	Layout *Layout
	Keys   []string
	Vote   Vote

	// Offers is set if a stored ticket asks for the vote to be granted by a release. Only an
	// exclusive vote on one key may.
	Offers bool

	sends  sends
	queued bool // its acquire stores a ticket where it is refused
}

var (
	headerKeys                      = fieldAt("header.keys")
	bidMark, bidTicket              = fieldAt("bid.mark"), fieldAt("bid.ticket")
	bidOffers, releaseToken         = fieldAt("bid.offers"), fieldAt("release.token")
	bidBucket, bidVote              = fieldAt("bid.bucket"), fieldAt("bid.vote")
	renewalLeast, renewalVote       = fieldAt("renewal.least"), fieldAt("renewal.vote")
	releaseTombstone, releaseRemain = fieldAt("release.tombstone"), fieldAt("release.remain")
	releaseDrop, releaseStore       = fieldAt("release.drop"), fieldAt("release.store")
	releaseVote, revocationVote     = fieldAt("release.vote"), fieldAt("revocation.vote")
	moveFrom, moveTo                = fieldAt("move.from"), fieldAt("move.to")
)

// buffer is room on the stack for a request with a label of the usual length.
type buffer [256]byte

// shortcut returns the letter under which the script tries a shortcut: one for a single name, and the
// other for several.
func (c *Claim) shortcut(one, several Verb) Verb {
	if len(c.Keys) == 1 {
		return one
	}
	return several
}

// begin writes a request's header, and its vote without the label.
func (c *Claim) begin(room *buffer, verb Verb, vote field) []byte {
	b := room[:vote.at+vote.width]
	b[0] = byte(verb)
	headerKeys.putNumber(b, int64(len(c.Keys)))
	c.Vote.put(vote.in(b))
	return b
}

func (c *Claim) request(verb Verb, wire []byte) Request {
	listed := c.Vote.Kind != Exclusive || verb == VerbRevoke || verb == VerbForceRevoke
	return Request{Verb: verb, listed: listed, Shard: c.Layout.Shard(c.Keys[0]), Keys: c.Keys, wire: string(wire), sends: &c.sends}
}

func (c *Claim) bid(verb Verb, mark int64, ticket *Ticket) Request {
	letter := verb
	if verb == VerbAcquire {
		letter = c.shortcut(acquireOne, acquireAll)
	}
	b := c.begin(new(buffer), letter, bidVote)
	bidMark.putNumber(b, mark)
	bidOffers.putNumber(b, int64(digit(c.Offers)))
	ticket.put(bidTicket.in(b))
	c.Layout.appendBucket(b[:bidBucket.at], c.Keys[0])
	b = c.Vote.appendLabel(b)
	for _, key := range c.Keys[1:] {
		b = c.Layout.appendBucket(b, key)
	}
	return c.request(verb, b)
}

// Acquire asks for the vote. A master that grants it raises the names' token marks to mark, which is
// the vote's token or more. One that refuses it stores the ticket, unless that is nil or has no life.
func (c *Claim) Acquire(mark int64, ticket *Ticket) Request {
	c.queued = ticket != nil && ticket.Life > 0
	r := c.bid(VerbAcquire, mark, ticket)
	r.offers = c.Offers
	return r
}

// Granted reports whether any master's answer has shown that it may have the vote.
func (c *Claim) Granted() bool { return c.sends.stood.Load() != 0 }

// Swap asks for this vote in exchange for the one with the id old, where that one still stands. A swap
// needs no ticket, so the old id travels in the ticket's field.
func (c *Claim) Swap(old ID) Request {
	return c.bid(VerbSwap, c.Vote.Token, &Ticket{ID: old, Kind: c.Vote.Kind})
}

// Raise lifts the token mark to the vote's token, where the vote still stands.
func (c *Claim) Raise() Request { return c.bid(VerbRaise, c.Vote.Token, nil) }

// Renew has the vote stand for its TTL from now, or for atLeast if that is longer. Where the vote is
// absent and nothing is in its way, it is put back, and the result is Refilled.
func (c *Claim) Renew(atLeast time.Duration) Request {
	letter := VerbRenew
	if atLeast <= c.Vote.TTL {
		letter = c.shortcut(renewOne, VerbRenew)
	}
	b := c.begin(new(buffer), letter, renewalVote)
	renewalLeast.putNumber(b, ceilMillis(atLeast))
	return c.request(VerbRenew, c.Vote.appendLabel(b))
}

// Keep is the renewal that stores the rest of HoldAtLeast when a holder unlocks. It is not recorded in
// the claim's sends, so unlike any other request it still goes out after the claim's release.
func (c *Claim) Keep(atLeast time.Duration) Request {
	kept := Claim{Layout: c.Layout, Keys: c.Keys, Vote: c.Vote}
	kept.Vote.Stage = max(c.Vote.Stage, Kept)
	r := kept.Renew(atLeast)
	r.sends = nil
	return r
}

// ReleaseOptions are what a release does besides taking the vote back.
type ReleaseOptions struct {
	Remain time.Duration // the vote stands this much longer
	Drop   *Ticket       // gives up its place
	Stale  bool          // Drop may be stored where this claim was never sent
	Store  *Ticket       // takes or keeps its place
	Token  int64         // for the next waiter, if it offers its vote; 0 only wakes it
}

// Release takes the vote back. No other request of the claim is sent after this call.
func (c *Claim) Release(o ReleaseOptions) Request {
	c.sends.ended.Store(true)
	letter := VerbRelease
	if o.Store == nil {
		letter = c.shortcut(releaseOne, releaseAll)
	}
	b := c.begin(new(buffer), letter, releaseVote)
	releaseTombstone.putNumber(b, 0)
	releaseRemain.putNumber(b, ceilMillis(o.Remain))
	releaseToken.putNumber(b, o.Token)
	o.Drop.put(releaseDrop.in(b))
	o.Store.put(releaseStore.in(b))
	r := c.request(VerbRelease, b)
	r.stores, r.drops = o.Store != nil, o.Drop != nil && o.Stale
	r.corrects = c.queued && o.Drop != nil || !c.queued && o.Store != nil
	return r
}

// Revoke has the masters refuse every renewal of the vote. The vote itself stays for up to one TTL,
// because its holder may be at work until then.
func (c *Claim) Revoke() Request { return c.revocation(VerbRevoke) }

// ForceRevoke also removes the vote, though a lease may still rest on it.
func (c *Claim) ForceRevoke() Request { return c.revocation(VerbForceRevoke) }

func (c *Claim) revocation(verb Verb) Request {
	r := c.request(verb, c.begin(new(buffer), verb, revocationVote))
	r.sends = nil
	return r
}

// Move gives a waiter's ticket the rank of another, wherever it is stored on these keys.
func Move(layout *Layout, keys []string, from, to *Ticket) Request {
	b := make([]byte, moveTo.at+moveTo.width)
	b[0] = byte(VerbMove)
	headerKeys.putNumber(b, int64(len(keys)))
	from.putRank(moveFrom.in(b))
	to.putRank(moveTo.in(b))
	return Request{Verb: VerbMove, listed: true, Shard: layout.Shard(keys[0]), Keys: keys, wire: string(b)}
}

func ceilMillis(d time.Duration) int64 { return (max(d, 0) + time.Millisecond - 1).Milliseconds() }
