package redlock_test

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// These tests spell out format v1, as docs/reference/storage.md and the comments in internal/ledger give it.
// Clients of different releases share a ledger, so a change that fails them needs a
// new format.

const (
	v1JobMark = "quorate:v1:208"
	farAhead  = "4000000000000000" // the year 2096
)

type v1Fields = map[string]string

// v1Entry is the part of a vote or a ticket that differs from run to run.
type v1Entry struct {
	id, deadline string
	token        int64
}

func v1SingleVote(v v1Entry) v1Fields {
	return v1Fields{"job": fmt.Sprintf("%s%sx00000000000120000%016dthe label", v.deadline, v.id, v.token)}
}

func v1ReadersAndTicket(a, b, ticket v1Entry) v1Fields {
	return v1Fields{
		"job": fmt.Sprintf("*%s %s %s %[3]s - -  ", a.id, b.id, ticket.id),

		"quorate:v1:vote:" + a.id + ":job":        fmt.Sprintf("%s - %s %ss00000000000120000%016dfirst", a.deadline, b.id, a.id, a.token),
		"quorate:v1:vote:" + b.id + ":job":        fmt.Sprintf("%s %s - %ss00000000000120000%016dsecond", b.deadline, a.id, b.id, b.token),
		"quorate:v1:ticket:" + ticket.id + ":job": ticket.deadline + " - - x0000",
	}
}

// v1Rig is one master, and a client of it.
func v1Rig(t *testing.T, stored v1Fields) (*testbed.Process, *redlock.Client) {
	r := rig.New(t, 1, longTTL)
	for field, value := range stored {
		onMasters(t, r.Masters, "hset", ledgerKey, field, value)
	}
	return r.Masters[0], r.Client(patient)
}

func wholeLedger(t *testing.T, m *testbed.Process) v1Fields {
	fields, err := m.Admin().HGetAll(t.Context(), ledgerKey).Result()
	require.NoError(t, err)
	if sweep, found := fields["quorate:v1:sweep"]; found { // from the first sweep on
		require.Regexp(t, `^\d{16}\d+$`, sweep)
		delete(fields, "quorate:v1:sweep")
	}
	return fields
}

// v1Marked adds the fields that every ledger has.
func v1Marked(t *testing.T, m *testbed.Process, more ...v1Fields) v1Fields {
	runID := m.Admin().InfoMap(t.Context(), "server").Item("Server", "run_id")
	all := v1Fields{
		"quorate:v1:marker": runID, "quorate:v1:maxttl": "120000", "quorate:v1:ttlcap": "120000", "quorate:v1:masters": "1", "quorate:v1:lists": "1",
	}
	for _, fields := range more {
		maps.Copy(all, fields)
	}
	return all
}

// v1Marks returns the fields that a grant leaves in the ledger got.
func v1Marks(t *testing.T, got v1Fields, token int64) v1Fields {
	return v1Fields{
		v1JobMark: fmt.Sprintf("%016d", token), "quorate:v1:top": fmt.Sprintf("%016d", token),
		"quorate:v1:latest": v1Time(t, got["quorate:v1:latest"], 0),
	}
}

// v1Time returns the time that text begins with, which must be about so far ahead.
func v1Time(t *testing.T, text string, ahead time.Duration) string {
	t.Helper()
	require.Regexp(t, `^\d{16}`, text)
	micros, err := strconv.ParseInt(text[:16], 10, 64)
	require.NoError(t, err)
	require.WithinDuration(t, time.Now().Add(ahead), time.UnixMicro(micros), rig.Patience)
	return text[:16]
}

func TestFormatV1MarksAreRead(t *testing.T) {
	t.Parallel()
	_, c := v1Rig(t, v1Fields{v1JobMark: farAhead, "quorate:v1:top": farAhead, "quorate:v1:floor": "3000000000000000"})
	require.EqualValues(t, 3000000000000001, mustLock(t, c, "in another bucket").Token())
	require.EqualValues(t, 4000000000000001, mustLock(t, c, job).Token())
}

func TestFormatV1SingleVoteIsRead(t *testing.T) {
	t.Parallel()
	_, c := v1Rig(t, v1SingleVote(v1Entry{"abcdefghijkl0000000001", farAhead, 7}))
	requireVerdict(t, tryErr(t, c, job), redlock.ErrHeld)
	requireVerdict(t, tryErr(t, c, job, redlock.Shared()), redlock.ErrHeld)
	info, err := c.Inspect(t.Context(), job)
	require.NoError(t, err)
	require.Equal(t, []string{"exclusive 7 the label"}, holdersOf(info))
	require.WithinDuration(t, time.UnixMicro(4e15), time.Now().Add(info.Holders[0].Left), rig.Patience)
}

func holdersOf(info redlock.LockInfo) (holders []string) {
	for _, h := range info.Holders {
		holders = append(holders, fmt.Sprintf("%s %d %s", h.Kind, h.Token, h.Label))
	}
	return holders
}

func TestFormatV1ReadersAndTicketAreRead(t *testing.T) {
	t.Parallel()
	_, c := v1Rig(t, v1ReadersAndTicket(
		v1Entry{"abcdefghijkl0000000001", farAhead, 7},
		v1Entry{"abcdefghijkl0000000002", farAhead, 8},
		v1Entry{id: "1000000000000000mnopqrstuvwx0000000001", deadline: farAhead},
	))
	info, err := c.Inspect(t.Context(), job)
	require.NoError(t, err)
	require.Equal(t, []string{"shared 7 first", "shared 8 second"}, holdersOf(info))
	require.Equal(t, 1, info.Waiters)
	requireVerdict(t, tryErr(t, c, job), redlock.ErrHeld)
	requireVerdict(t, tryErr(t, c, job, redlock.Shared()), redlock.ErrHeld) // behind the writer's ticket
}

func TestFormatV1QuarantineIsRead(t *testing.T) {
	t.Parallel()
	_, c := v1Rig(t, v1Fields{"quorate:v1:quarantine": "1000000000000000/3000000000000000"})
	left := requireQuarantine(t, tryErr(t, c, job))
	require.WithinDuration(t, time.UnixMicro(4e15), time.Now().Add(left), rig.Patience)
}

func TestFormatV1SingleVoteIsWritten(t *testing.T) {
	t.Parallel()
	m, c := v1Rig(t, nil)
	token := mustLock(t, c, job, redlock.Label("the label")).Token()
	got := wholeLedger(t, m)
	require.Regexp(t, `^\d{16}[0-9a-z]{22}x`, got[job])
	vote := v1Entry{got[job][16:38], v1Time(t, got[job], longTTL), token}
	require.Equal(t, v1Marked(t, m, v1Marks(t, got, token), v1SingleVote(vote)), got)
	require.Equal(t, "quorate:v1:{0}", m.Admin().Get(t.Context(), job).Val())
}

func TestFormatV1ReadersAndTicketAreWritten(t *testing.T) {
	t.Parallel()
	m, c := v1Rig(t, nil)
	first := mustLock(t, c, job, redlock.Shared(), redlock.Label("first")).Token()
	second := mustLock(t, c, job, redlock.Shared(), redlock.Label("second")).Token()
	abandon := abandonedLock(t, c)
	var got v1Fields
	pollUntil(t, "the writer has a ticket", func() bool {
		got = wholeLedger(t, m)
		return !strings.Contains(got[job], " - - - - ")
	})
	require.Error(t, abandon())

	require.Regexp(t, `^\*([0-9a-z]{22} ){2}\d{16}[0-9a-z]{22} `, got[job])
	ids := strings.Fields(got[job][1:])
	entry := func(list, id string, life time.Duration, token int64) v1Entry {
		return v1Entry{id, v1Time(t, got["quorate:v1:"+list+":"+id+":job"], life), token}
	}
	want := v1ReadersAndTicket(entry("vote", ids[0], longTTL, first), entry("vote", ids[1], longTTL, second), entry("ticket", ids[2], 0, 0))
	// The writer offers its vote: no spare tokens, its mark's bucket, the vote, and a sign that says
	// whether its client listens yet.
	ticket := "quorate:v1:ticket:" + ids[2] + ":job"
	offer := strings.TrimPrefix(got[ticket], want[ticket])
	require.Regexp(t, `^@0000quorate:v1:[0-9a-f]{3}[0-9a-z]{22}x00000000000120000\d{16}.*[.~]$`, offer)
	want[ticket] += offer
	require.Equal(t, v1Marked(t, m, v1Marks(t, got, max(first, second)), want), got)
}

func TestFormatV1QuarantineIsWritten(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, longTTL)
	requireQuarantine(t, tryErr(t, r.Client(patient), job))
	got := wholeLedger(t, r.Masters[0])
	start := v1Time(t, got["quorate:v1:quarantine"], 0)
	require.Equal(t, v1Marked(t, r.Masters[0], v1Fields{"quorate:v1:quarantine": start + "/122717000", "quorate:v1:stamp": start + " guessed 0 - 0"}), got)
}
