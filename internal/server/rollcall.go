package server

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

const (
	// longestWait bounds a roll call's WAIT.
	longestWait = 300 * time.Millisecond
	// rollTries allows for a replica that attaches during a roll call, and for other clients
	// that change the record at the same time.
	rollTries = 3
)

var errGroupChanged = faults.Faultf(faults.CauseUnconfirmed, "its replicas keep changing during a roll call")

// groupMemory is the size and the lag that a client has seen of a master's group.
type groupMemory struct {
	mu    sync.Mutex
	group ledger.Group
}

// recall returns a server's record with what the client remembers put back, and remembers that.
func (m *groupMemory) recall(stored ledger.Group) ledger.Group {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.group = safety.Recall(stored, m.group)
	return m.group
}

// Servers returns the size of the master's group as this client knows it, which is 1 at first.
func (s *Shared) Servers() int {
	s.group.mu.Lock()
	defer s.group.mu.Unlock()
	return max(s.group.group.Size, 1)
}

// rollCall is one under way; package safety says what it is for.
type rollCall struct {
	safety.Roll
	shared *Shared
	link   Link
	stored ledger.Group // as the server has it
}

// recordRead has the commands that read a group's record, for the pipeline of an identity.
type recordRead struct {
	fields *redis.SliceCmd
	now    *redis.TimeCmd
}

func (s *Shared) newRecordRead(ctx context.Context) recordRead {
	key, group, called := s.Layout.GroupFields()
	return recordRead{redis.NewSliceCmd(ctx, "hmget", key, group, called), redis.NewTimeCmd(ctx, "time")}
}

// beginRollCall takes what a server has said of itself and of its group.
func (s *Shared) beginRollCall(link Link, id *safety.Identity, read recordRead) (*rollCall, error) {
	err := cmp.Or(read.fields.Err(), read.now.Err())
	if err != nil {
		return nil, explainReply(err)
	}
	if len(read.fields.Val()) != 2 {
		return nil, ledger.ErrMalformed
	}
	record, _ := read.fields.Val()[0].(string) // an absent field is nil
	called, _ := read.fields.Val()[1].(string)
	c := &rollCall{shared: s, link: link}
	c.stored, err = ledger.ParseGroup(record)
	if err != nil {
		return nil, err
	}
	c.Server, c.Group, c.Now = id, s.group.recall(c.stored), read.now.Val().UnixMicro()
	c.Group.Lag = max(c.Group.Lag, s.Lag)
	c.LastCalled, _ = strconv.ParseInt(called, 10, 64)
	return c, nil
}

// hasNobodyToCall reports whether the server is a lone one, or a stated lag stands in for roll calls.
func (c *rollCall) hasNobodyToCall() bool { return c.IsLone() || c.shared.Lag > 0 }

// hasPassedAlready reports whether what has been read is all that the look-up needs.
func (c *rollCall) hasPassedAlready() bool { return c.hasNobodyToCall() && c.Group == c.stored }

// CallRoll makes a look-up of the server that a link reaches. It succeeds if that is a primary, and enough of
// its replicas answer. With an error, the look-up has only its Server, and only if one has said who it is.
func (s *Shared) CallRoll(link Link) (found safety.LookUp, err error) {
	for range rollTries {
		found, err = s.callRollOnce(link)
		if !errors.Is(err, errGroupChanged) {
			break
		}
	}
	return found, err
}

func (s *Shared) callRollOnce(link Link) (safety.LookUp, error) {
	since, read := time.Now(), s.newRecordRead(link.ctx)
	id, err := link.Identity(s.Layout.Cluster, read.fields, read.now)
	if err != nil {
		return safety.LookUp{Server: id}, err
	}
	c, err := s.beginRollCall(link, id, read)
	if err == nil {
		err = c.finish()
	}
	if err != nil {
		return safety.LookUp{Server: id}, err
	}
	return c.LookUp(since), nil
}

func (c *rollCall) finish() error {
	switch {
	case c.hasPassedAlready():
		return nil
	case c.hasNobodyToCall():
		return c.store(c.Group, ledger.RollUndecided)
	}
	answers, err := c.countAnswers()
	if err != nil {
		return err
	}
	group, event, err := c.Judge(answers)
	if err != nil || group.Size == 1 { // a backup shows as a replica, but gives no answer
		return err
	}
	// A Cluster's deposed primary steps down as soon as any other node reaches it. So replicas that are back
	// with this one cannot have served an heir.
	if event == ledger.RollBreak && c.shared.Layout.Cluster {
		event = ledger.RollPassed
	}
	c.Group = c.shared.group.recall(group)
	return c.store(c.Group, event)
}

// countAnswers writes the record, and returns how many replicas have acknowledged that.
func (c *rollCall) countAnswers() (answers int, err error) {
	if c.Server.Attachments < 0 {
		return 0, faults.Misconfigured("it has replicas, and its INFO does not count how often they attach (sync_full, sync_partial_ok): " +
			"state how soon all clients see the address move (WithAddressLag, or REDLOCK_ADDRESS_LAG)")
	}
	patience := max(min(longestWait, c.shared.Timeout/2), time.Millisecond) // 0 would be for ever
	wait := redis.NewIntCmd(c.link.ctx, "wait", c.Awaited(), patience.Milliseconds())
	stats := newInfoCall(c.link.ctx, "stats")
	err = c.store(c.Group, ledger.RollUndecided, wait, stats)
	switch {
	case err != nil:
		return 0, err
	case wait.Err() != nil:
		return 0, explainWait(wait.Err())
	case attachments(stats.Val()) != c.Server.Attachments:
		// A replica has attached during the roll call, and may have come back from an heir. There is no telling
		// whether WAIT has counted it, so a break could go unnoticed. The roll is called again.
		return 0, errGroupChanged
	}
	return int(wait.Val()), nil
}

// store replaces the record, and runs further commands behind that on the same connection.
func (c *rollCall) store(group ledger.Group, event ledger.RollEvent, further ...redis.Cmder) error {
	s := c.shared
	change := ledger.GroupChange{From: c.stored, To: group, Event: event, Began: c.Now, Window: safety.SoonAfterLookUp(s.Drift)}
	output, err := s.runScript(c.link, c.Server, []*Op{{Request: ledger.StoreGroup(&s.Layout, change)}}, further...)
	switch {
	case errors.Is(err, errIdentityChanged):
		return errGroupChanged
	case err != nil:
		return err
	case output.Result(0).Status != ledger.Done:
		return errGroupChanged
	}
	c.stored = group
	return nil
}

func explainWait(err error) error {
	explained := explainReply(err)
	if !faults.IsConfig(explained) {
		return explained
	}
	return faults.Faultf(faults.CauseOf(explained), "a primary with replicas needs WAIT to notice that it was deposed (%v): "+
		"add +wait to the user's ACL, or state how soon all clients see the address move (WithAddressLag, or REDLOCK_ADDRESS_LAG)", explained)
}
