package safety

import (
	"strings"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
)

// Under Sentinel, or in a Cluster of several shards, a majority can say that a primary was deposed. At a plain
// address there is nobody to ask. A stale route can lead Alice to the old primary for ever, and its INFO goes
// on listing replicas that have left. She would renew there while Bob wins on the heir.
//
// But a replica follows only one server. So each look-up calls the roll: it writes to the ledger, and asks with
// WAIT how many replicas have that write. The primary and those that answer must be a majority of their group,
// and two servers cannot both have that.
//
// What is written is the group's record (ledger.Group), which the replicas thus have too. It keeps the largest
// size that the group has had, so that a primary which has lost its replicas cannot pass as a group of one.

// Roll is what a client reads from a server before it calls the roll there.
type Roll struct {
	Server *Identity
	Group  ledger.Group // its record, after Recall
	// Now and LastCalled are in microseconds. The second is when the last passed roll call began, by
	// the clock of the server on which it did.
	Now, LastCalled int64
}

// Recall returns a record with what a client remembers of it put back. A primary that restarts empty while it
// is cut off would otherwise take itself for a lone server, and vote beside its heir. A record of a later
// edition stands as it is, because an operator has lowered it.
func Recall(stored, remembered ledger.Group) ledger.Group {
	if stored.Edition <= remembered.Edition {
		stored.Size = max(stored.Size, remembered.Size)
		stored.Lag = max(stored.Lag, remembered.Lag)
		stored.Edition = remembered.Edition
	}
	return stored
}

// Lower returns the record after an operator has said that the group has no more than this many
// servers, and that its clients state this lag.
func Lower(g ledger.Group, servers int, lag time.Duration) ledger.Group {
	if servers < g.Size || lag < g.Lag {
		g.Size, g.Lag, g.Edition = min(g.Size, servers), min(g.Lag, lag), g.Edition+1
	}
	return g
}

// IsLone reports whether there is nobody to call: the server has no replica, and never had one.
func (r Roll) IsLone() bool { return r.Group.Size <= 1 && r.Server.Replicas == 0 }

// isRecorded reports whether this server has passed a roll call, so that the record is its own and not a copy
// of its predecessor's.
func (r Roll) isRecorded() bool { return r.Server.Wrote(r.Group.Marker) }

// IsMember reports whether the server was a replica in this group. Its record must then have been
// written while it ran. One that started later got the record from a disk, as a restarted primary
// does, or a server that was restored from a backup. Uptime is in whole seconds, hence the margin.
func (r Roll) IsMember() bool {
	if r.isRecorded() {
		return r.Group.Member
	}
	startedBy := r.Now - (r.Server.Uptime - time.Second).Microseconds()
	return r.Server.Promoted && r.LastCalled >= startedBy
}

// isAlone reports whether the server is the one of a pair that may pass a roll call with no answer.
//
// After a failover neither server of a pair has a replica, so by the usual rule both would stop. One may go on,
// but never both, and it is the heir. In three cases a server could be mistaken for an heir, and is
// refused:
//
//   - The old primary, restarted from its disk. It was never a replica of the record's writer, and the real
//     heir may be voting.
//   - The record's own writer, after it was demoted and promoted again. The other may have gone on alone in
//     between, and still be doing so.
//   - The heir of a server that was going on alone already. That one needs no replica, so nothing would stop
//     it.
func (r Roll) isAlone() bool {
	g := r.Group
	if g.Size != 2 {
		return false
	}
	if r.isRecorded() {
		return g.Alone
	}
	writer, _, _ := strings.Cut(g.Marker, ":")
	return r.IsMember() && writer != r.Server.RunID && !g.Alone
}

// needed returns how many replicas must answer.
func (r Roll) needed() int {
	if r.isAlone() {
		return 0
	}
	return r.Group.Size / 2
}

// returned says how many of the replicas may have attached since the last passed roll call.
func (r Roll) returned() int {
	since := r.Server.Attachments - r.Group.Attachments
	switch {
	case !r.isRecorded():
		return 0
	case since < 0: // the counters were reset
		return r.Group.Size
	}
	return int(min(since, int64(r.Group.Size)))
}

// Awaited returns how many answers are worth waiting for. It is often fewer than the server lists, because a
// replica that has died stays on that list for a minute, and each roll call would wait for it in vain.
func (r Roll) Awaited() int {
	listed := r.Server.Replicas
	if listed >= r.Group.Size {
		return listed // the group has grown
	}
	return min(listed, max(r.needed(), 1)+r.returned())
}

// Judge returns the record after a roll call that got this many answers, or why it has failed.
//
// Suppose that the replicas follow an heir, on which Bob wins, and then return to the old primary. That one
// passes its roll call again, and its ledger looks as valid as ever, so it would grant Bob's name to Alice. So
// a roll call is a break if it would have failed without the replicas that have attached since the last one. A
// break restarts the quarantine, unless the last roll call was so recent that no heir can have voted.
//
// A backup, or a replica that merely reconnects, counts as an attachment too. In a group whose clients have
// been idle for a window, that can cost a needless quarantine.
func (r Roll) Judge(answers int) (ledger.Group, ledger.RollEvent, error) {
	needed := r.needed()
	if answers < needed {
		return r.Group, ledger.RollUndecided, tooFewReplicas(answers, needed, r.Group.Size)
	}
	event := ledger.RollPassed
	switch {
	case !r.isRecorded():
		event = ledger.RollFirst
	case needed > 0 && answers-r.returned() < needed:
		event = ledger.RollBreak
	}
	g := r.Group
	// The size never falls by itself, since a replica that is missing may be the heir.
	g.Size = max(g.Size, answers+1)
	g.Marker, g.Attachments = r.Server.Marker(), r.Server.Attachments
	g.Member, g.Alone = r.IsMember(), r.isAlone() && answers == 0
	return g, event, nil
}

// broughtReplicas reports whether a promoted server had replicas of its own, as when a whole new group has
// copied the old one's data. The old and the new group may then both pass their roll calls. It shows in there
// being more attachments than replicas, because each of them attaches again at the promotion. A pair is exempt,
// since its old primary has no replica left and so stops. A new group that copies a pair must therefore be
// counted as a third server before it is promoted.
func (r Roll) broughtReplicas() bool {
	return r.Server.Promoted && r.Group.Size > 2 && r.Server.Attachments > int64(r.Server.Replicas)
}

// LookUp returns the look-up that a passed roll call amounts to. The roll call began at since.
func (r Roll) LookUp(since time.Time) LookUp {
	return LookUp{
		Since: since, Server: r.Server, Final: true,
		Servers: max(r.Group.Size, 1), Lag: r.Group.Lag, Member: r.IsMember(), BroughtReplicas: r.broughtReplicas(),
	}
}

const pairMends = "to lock while a replica is away, add a second one, or state how soon all clients see the address move " +
	"(WithAddressLag, or REDLOCK_ADDRESS_LAG)"

// ErrPair warns of a group that cannot lock while its only replica is away.
var ErrPair = faults.Faultf(faults.CauseReplicas,
	"it has one replica, and gives no vote while that is away, since it may have been promoted: %s", pairMends)

func tooFewReplicas(answers, needed, size int) error {
	return faults.Faultf(faults.CauseReplicas,
		"its group has had %d servers, so %d of its replicas must answer, and %d did; another may have been promoted: "+
			"start the replicas and point them at it; if some are gone for good, make sure that they are stopped, and run "+
			"`redlock init --servers %d`; %s", size, needed, answers, answers+1, pairMends)
}
