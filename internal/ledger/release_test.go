package ledger

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/compat/release"
)

// releasedLua is the folder of the script that release.Latest runs. It reads the same requests
// as ours, but for Move, Sweep and Inspect.
const releasedLua = "4805b6ac2aa17d1ebc41829f7092a1e00fa2cda5:internal/ledger/lua"

var readReleasedScript = sync.OnceValues(func() (*Script, error) {
	files, err := exec.Command("git", "ls-tree", "--full-tree", "--name-only", releasedLua).Output()
	if err != nil {
		return nil, err
	}
	show := exec.Command("git", "show")
	for file := range strings.FieldsSeq(string(files)) {
		show.Args = append(show.Args, releasedLua+"/"+file)
	}
	joined, err := show.Output()
	return &Script{Source: os.Expand(strings.ReplaceAll(string(joined), "${FarLives}", "4"), fill)}, err
})

func releasedScript(t testing.TB) *Script {
	script, err := readReleasedScript()
	if t, isTest := t.(*testing.T); isTest && err != nil {
		release.Latest.RequireHistory(t, ".")
	}
	require.NoError(t, err)
	return script
}

// Both scripts must store what the model does. They differ by design in Move, in tickets for
// several names, and in tickets that lead or are far back; none of those occurs here.
func TestScriptAgreesWithTheRelease(t *testing.T) {
	t.Parallel()
	releasedScript(t)
	b, handOffs := newBed(t), 0
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := b.newRun(t, 100+seed)
			s.comparing, s.queueing = true, seed >= 20
			s.play()
			handOffs += s.model.handOffs
		})
	}
	require.Greater(t, handOffs, 25)
}

// requireReleaseAgrees sends a batch to the released script, which has the second database.
func (s *scriptRun) requireReleaseAgrees(ops []Request, ours []string) {
	for i, text := range s.send(1, withRelease, ops...) {
		want, got := parseResult(text), parseResult(ours[i])
		if want.Status == Tombstoned {
			want.Text = "" // the release adds the seats, which are of no use to a vote that is over
		}
		if len(ops[i].Keys) > 1 && got.Status != Done && got.Status != Refilled {
			require.NotContains(s.t, []Status{Done, Refilled}, want.Status, "request %d", i) // each may name another obstacle
			continue
		}
		require.Equal(s.t, want, got, "request %d", i)
	}
	requireStores(s.t, s.model, s.snapshot(1))
}

// mixedRun is a random sequence in which released clients and ours take turns on one ledger.
type mixedRun struct {
	orderRun
	names   []string
	clients map[way][]*bidder
	cursor  uint64                      // of the released clients' sweep
	votes   map[string]map[ID]modelVote // that stood after the last batch, by key
	met     map[string]bool             // the kinds of fields and tickets that were stored
}

func TestScriptsTakeTurnsWithTheRelease(t *testing.T) {
	t.Parallel()
	releasedScript(t)
	b, met := newBed(t), map[string]bool{}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &mixedRun{orderRun: orderRun{b.newRun(t, seed)}, clients: map[way][]*bidder{}, met: met}
			s.play()
		})
	}
	require.Subset(t, slices.Collect(maps.Keys(met)), []string{"group", "index:s", "index:n", "index:w", "+", "!", "@", "far"})
}

func (s *mixedRun) play() {
	for i := range 20 {
		s.names = append(s.names, strconv.Itoa(i))
	}
	s.addNames(300, s.model.after(30*modelMaxTTL)) // so that a pass of the sweep has several pages
	for range 150 {
		s.model.advance(s.ticks(3) - tick)
		if s.IntN(25) == 0 {
			s.model.advance(s.ticks(60)) // many tickets lapse, and their waiters come back
		}
		how := []way{withShortcuts, withRelease}[s.IntN(2)]
		if s.IntN(4) == 0 {
			s.sweepAPage(how)
			s.check(nil)
			continue
		}
		var ops []Request
		touched := map[ID]bool{}
		for range 1 + s.IntN(16) {
			b := s.pick(how)
			touched[b.Vote.ID] = true
			ops = append(ops, s.request(how, b))
		}
		s.send(0, how, ops...)
		s.check(touched)
	}
	s.model.advance(30 * modelMaxTTL)
	s.sweepToTheEnd() // the pass that is under way
	s.requireSweptClean()
}

func (s *mixedRun) sweepAPage(how way) {
	if how == withRelease {
		s.cursor, _ = ParsePage(s.send(0, how, ledgerRequest(VerbSweep, 0, strconv.FormatUint(s.cursor, 10)))[0][1:])
		return
	}
	s.send(0, how, Sweep(0, true))
}

// pick returns a new bidder of that version, or one of its latest.
func (s *mixedRun) pick(how way) *bidder {
	if known := s.clients[how]; len(known) > 0 && s.IntN(5) > 0 {
		return known[len(known)-1-s.IntN(min(len(known), 40))]
	}
	b := s.bidder([]Kind{Exclusive, Exclusive, Shared, Permit}[s.IntN(4)])
	b.Vote.TTL, b.ticket.Life = s.ticks(40), s.ticks(50)
	b.ticket.Time -= s.Int64N(1e5)
	b.Keys = s.names[s.IntN(2):][:[]int{1, 1, 1, 2, 2, 3, 18}[s.IntN(7)]]
	if b.Vote.Kind == Permit {
		b.Keys, b.Vote.Seat, b.Vote.Limit, b.ticket.Limit = b.Keys[:1], s.IntN(3), 3, 3
	}
	b.Offers = b.Vote.Kind == Exclusive && len(b.Keys) == 1
	if how == withRelease && b.Vote.Kind != Exclusive && s.IntN(3) == 0 {
		b.ticket.Kind = leading(b.ticket.Kind)
	}
	s.clients[how] = append(s.clients[how], b)
	return b
}

// leading returns how a released client sends the kind of a ticket that stands for its whole line.
func leading(kind Kind) Kind { return kind - 'a' + 'A' }

func (s *mixedRun) request(how way, b *bidder) Request {
	switch choice := s.IntN(20); {
	case choice < 3:
		return b.Release(ReleaseOptions{Drop: &b.ticket, Token: s.model.now + s.Int64N(1e4)})
	case choice == 3:
		return b.Release(ReleaseOptions{Store: &b.ticket})
	case choice == 4:
		return renewing(b)
	case choice == 5:
		return (&Claim{Layout: b.Layout, Keys: b.Keys[:1], Vote: b.Vote}).Revoke()
	case choice == 6 && how != withRelease:
		from := b.ticket
		b.ticket.Time = s.model.now
		return Move(b.Layout, b.Keys, &from, &b.ticket)
	}
	return acquiring(b)
}

// check requires that every list is whole, that no two votes conflict, and that a vote has
// gone only by its deadline or at its owner's request.
func (s *mixedRun) check(touched map[ID]bool) {
	r := ledgerReader{s.t, s.snapshot(0).ledger}
	for field := range r.fields {
		for _, kind := range []string{"group", "index:s", "index:n", "index:w"} {
			s.met[kind] = s.met[kind] || strings.HasPrefix(field, Namespace+kind)
		}
	}
	standing := map[string]map[ID]modelVote{}
	for _, key := range s.names {
		r.indexes(key)
		n := &modelName{votes: map[ID]modelVote{}}
		for node, stored := range r.name(key) {
			if strings.HasPrefix(node, "ticket:") {
				s.met[stored.Body[min(5, len(stored.Body)-1):][:1]] = true
				s.met["far"] = s.met["far"] || stored.Deadline > s.model.after(50*tick)
			}
			if strings.HasPrefix(node, "vote:") && stored.Deadline > s.model.now {
				vote, err := ParseVote(stored.Body)
				require.NoError(s.t, err)
				require.Equal(s.t, Done, n.conflict(vote), "two votes on %q conflict", key)
				n.votes[vote.ID] = modelVote{vote, stored.Deadline}
			}
		}
		for id, before := range s.votes[key] {
			require.True(s.t, touched[id] || before.deadline <= s.model.now || n.votes[id] == before, "a vote on %q has changed", key)
		}
		standing[key] = n.votes
	}
	s.votes = standing
	for field := range r.fields {
		for _, list := range []string{"vote:", "ticket:", "tombstone:", "entry:"} {
			require.False(s.t, strings.HasPrefix(field, Namespace+list), "nothing points to %q", field)
		}
	}
	maps.DeleteFunc(s.met, func(_ string, met bool) bool { return !met })
}
