package ledger

import (
	"maps"
	"slices"
	"time"
)

// model is the ledger as maps, searched from end to end. Times are microseconds.
type model struct {
	now   int64
	names map[string]*modelName

	handOffs int
}

type modelName struct {
	votes      map[ID]modelVote
	tickets    map[string]modelTicket // by rank
	tombstones map[ID]tombstone
	foreign    int64 // when another library's key expires
	mark       int64
}

type modelVote struct {
	Vote
	deadline int64
}

type modelTicket struct {
	Ticket
	deadline int64
	offer    *modelOffer // may be nil
}

type modelOffer struct {
	Vote
	spare int64
}

type tombstone struct {
	revoked  bool
	deadline int64
}

// result is the part of a Result that the model predicts.
type result struct {
	Status Status
	Mark   int64
}

func newModel(keys []string) *model {
	m := &model{now: 1_800_000_000_000_000, names: map[string]*modelName{}}
	for _, key := range keys {
		m.names[key] = &modelName{votes: map[ID]modelVote{}, tickets: map[string]modelTicket{}, tombstones: map[ID]tombstone{}}
	}
	return m
}

func rankOf(t *Ticket) string {
	b := make([]byte, len(noTicket))
	t.put(b)
	return string(b[:ticketKind.at])
}

func (m *model) after(d time.Duration) int64 { return m.now + d.Microseconds() }

func (m *model) advance(d time.Duration) {
	m.now = m.after(d)
	for _, n := range m.names {
		maps.DeleteFunc(n.votes, func(_ ID, v modelVote) bool { return v.deadline <= m.now })
		maps.DeleteFunc(n.tickets, func(_ string, t modelTicket) bool { return t.deadline <= m.now })
		maps.DeleteFunc(n.tombstones, func(_ ID, t tombstone) bool { return t.deadline <= m.now })
	}
}

func (m *model) of(c *Claim) (names []*modelName) {
	for _, key := range c.Keys {
		names = append(names, m.names[key])
	}
	return names
}

// conflict returns Done if the vote fits beside the others.
func (n *modelName) conflict(v Vote) Status {
	for _, other := range n.votes {
		switch {
		case v.Kind == Exclusive || v.Kind != other.Kind:
			return Blocked
		case v.Kind == Permit && v.Seat == other.Seat:
			return Blocked
		}
	}
	return Done
}

// obstacle also returns the name that blocks the vote, if one does.
func (m *model) obstacle(c *Claim, v Vote) (status Status, standing bool, refuser *modelName) {
	standing = true
	for _, n := range m.of(c) {
		if _, buried := n.tombstones[v.ID]; buried {
			return Tombstoned, false, nil
		}
		if _, has := n.votes[v.ID]; !has {
			if standing = false; n.conflict(v) != Done {
				return Blocked, false, n
			}
		}
	}
	for _, n := range m.of(c) {
		if n.foreign > m.now {
			return Blocked, false, n
		}
	}
	return Done, standing, nil
}

func (n *modelName) freeSeats(limit int) int {
	free := limit
	for _, v := range n.votes {
		if v.Kind == Permit && v.Seat < limit {
			free--
		}
	}
	return free
}

// behind returns Done unless earlier tickets leave no room for the vote.
func (n *modelName) behind(v Vote, rank string) Status {
	room := n.freeSeats(v.Limit)
	for _, earlier := range slices.Sorted(maps.Keys(n.tickets)) {
		t := n.tickets[earlier]
		if earlier >= rank {
			break
		}
		if t.Limit >= v.Limit || n.freeSeats(t.Limit) > 0 {
			room--
		}
		if t.Kind == Exclusive || t.Kind != v.Kind || v.Kind == Permit && room <= 0 {
			return Blocked
		}
	}
	return Done
}

// storeTicket leaves a ticket on one of a claim's names, and on no other.
func (m *model) storeTicket(c *Claim, n *modelName, t *Ticket, offer *modelOffer) {
	if t != nil && t.Life > 0 {
		m.dropTicket(c, t)
		n.tickets[rankOf(t)] = modelTicket{*t, m.after(t.Life), offer}
	}
}

// busiest returns the first name that has a vote or a ticket, or else the first.
func (m *model) busiest(c *Claim) *modelName {
	names := m.of(c)
	return names[max(0, slices.IndexFunc(names, func(n *modelName) bool { return len(n.votes)+len(n.tickets) > 0 }))]
}

func (m *model) move(c *Claim, from, to *Ticket) result {
	for _, n := range m.of(c) {
		if t, stored := n.tickets[rankOf(from)]; stored {
			delete(n.tickets, rankOf(from))
			n.tickets[rankOf(to)] = t
		}
	}
	return result{Status: Done}
}

func (m *model) dropTicket(c *Claim, t *Ticket) {
	for _, n := range m.of(c) {
		delete(n.tickets, rankOf(t))
	}
}

func (m *model) put(c *Claim, deadline int64) {
	for _, n := range m.of(c) {
		n.votes[c.Vote.ID] = modelVote{c.Vote, max(deadline, n.votes[c.Vote.ID].deadline)}
	}
}

func (m *model) grant(c *Claim, mark, deadline int64) result {
	m.put(c, deadline)
	granted := result{Status: Done}
	for _, n := range m.of(c) {
		if n.mark >= c.Vote.Token {
			granted.Mark = max(granted.Mark, n.mark)
		}
		n.mark = max(n.mark, mark)
	}
	return granted
}

func (m *model) putTombstone(n *modelName, id ID, d time.Duration, revoked bool) {
	if !n.tombstones[id].revoked {
		n.tombstones[id] = tombstone{revoked, m.after(d)}
	}
}

func (m *model) acquire(c *Claim, mark int64, t *Ticket) result {
	status, standing, refuser := m.obstacle(c, c.Vote)
	for _, n := range m.of(c) {
		if status == Done && !standing {
			status, refuser = n.behind(c.Vote, rankOf(t)), n
		}
	}
	switch {
	case status == Done:
		m.dropTicket(c, t)
		return m.grant(c, mark, m.after(c.Vote.TTL))
	case status == Blocked && c.Offers:
		m.storeTicket(c, refuser, t, &modelOffer{c.Vote, mark - c.Vote.Token})
	case status == Blocked:
		m.storeTicket(c, refuser, t, nil)
	}
	return result{Status: status}
}

func (m *model) renew(c *Claim, atLeast time.Duration) result {
	status, standing, _ := m.obstacle(c, c.Vote)
	if status == Done {
		if m.put(c, m.after(max(atLeast, c.Vote.TTL))); !standing {
			status = Refilled
		}
	}
	return result{Status: status}
}

func (m *model) raise(c *Claim) result {
	if _, standing, _ := m.obstacle(c, c.Vote); !standing {
		return result{Status: Gone}
	}
	m.grant(c, c.Vote.Token, m.now)
	return result{Status: Done}
}

func (m *model) swap(c *Claim, old Vote) result {
	first, deadline := m.of(c)[0], m.after(c.Vote.TTL)
	if _, repeated := first.votes[c.Vote.ID]; !repeated {
		_, buried := first.tombstones[c.Vote.ID]
		if _, standing, _ := m.obstacle(c, old); buried || !standing {
			return result{Status: Gone}
		}
		for _, n := range m.of(c) {
			deadline = max(deadline, n.votes[old.ID].deadline)
			delete(n.votes, old.ID)
			m.putTombstone(n, old.ID, c.Vote.TTL, false)
		}
	}
	return m.grant(c, c.Vote.Token, deadline)
}

// shorten makes a vote, if it is there, end within d.
func (m *model) shorten(n *modelName, id ID, d time.Duration) {
	if vote, has := n.votes[id]; has {
		n.votes[id] = modelVote{vote.Vote, min(vote.deadline, m.after(d))}
	}
}

func (m *model) release(c *Claim, p ReleaseOptions, straggling bool) result {
	for _, n := range m.of(c) {
		if m.shorten(n, c.Vote.ID, p.Remain); p.Remain == 0 || n.tombstones[c.Vote.ID].revoked {
			delete(n.votes, c.Vote.ID)
		}
		if straggling {
			m.putTombstone(n, c.Vote.ID, c.Vote.TTL, false)
		}
	}
	m.dropTicket(c, p.Drop)
	m.storeTicket(c, m.busiest(c), p.Store, nil)
	if len(c.Keys) == 1 {
		m.handOff(c, p.Token)
	}
	return result{Status: Done}
}

// handOff grants a free name to the offer of its first ticket.
func (m *model) handOff(released *Claim, token int64) {
	n := m.of(released)[0]
	ranks := slices.Sorted(maps.Keys(n.tickets))
	if len(ranks) == 0 || len(n.votes) > 0 || token <= n.mark || n.tickets[ranks[0]].offer == nil {
		return
	}
	offer := n.tickets[ranks[0]].offer
	next := &Claim{Keys: released.Keys, Vote: offer.Vote}
	next.Vote.Token = token
	if status, _, _ := m.obstacle(next, next.Vote); status == Done {
		m.grant(next, token+offer.spare, m.after(min(offer.TTL, HandOffLife)))
		delete(n.tickets, ranks[0])
		m.handOffs++
	}
}

func (m *model) forceRevoke(c *Claim) result {
	delete(m.of(c)[0].votes, c.Vote.ID)
	return m.revoke(c)
}

func (m *model) revoke(c *Claim) result {
	n := m.of(c)[0]
	m.shorten(n, c.Vote.ID, c.Vote.TTL)
	m.putTombstone(n, c.Vote.ID, 2*c.Vote.TTL, true)
	return result{Status: Done}
}
