package ledger

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the results in testdata/queue")

// TestQueue plays each file of testdata/queue, with the shortcuts and then without them.
//
// A line is a comment (#), a command, or, if it is indented, what came of the command before
// it: the result, who was woken or handed a name, and the holders and waiters of its names.
//
//	acquire WHO KIND NAMES...  asks as a writer, a reader or a permit; without the rest, asks again
//	try WHO KIND NAMES...      the same with no ticket
//	crowd N WHO KIND NAMES...  N acquires, by WHO1, WHO2 and so on
//	release WHO                takes back the vote and the ticket, with a token for a hand-off
//	retreat WHO                takes back the vote, and stores the ticket
//	downgrade WHO              renews a writer's vote as a reader's
//	move WHO rank=N            gives the ticket another rank; with "late", only after asking under that
//	listen WHO, hang-up WHO    subscribes the waiter's client to its wake-ups, and ends that
//	deny-counting              an ACL denies the script to count a channel's listeners
//	foreign NAME DURATION      another library takes the name
//	pass DURATION              lets time pass
//
// Each WHO is a client of its own, and they rank as they first appear: 10, 20 and so on. Votes
// and tickets last 1 s. Among the names may stand rank=N, ttl=DURATION, life=DURATION,
// seat=SEAT/LIMIT, "offers", and "old" or "old-leading" for a client of the latest release.
func TestQueue(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/queue/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	b := newBed(t)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			want := string(text)
			if *update {
				want = playScenario(t, b, withShortcuts, want)
				require.NoError(t, os.WriteFile(path, []byte(want), 0o600))
			}
			require.Equal(t, want, playScenario(t, b, withShortcuts, want))
			require.Equal(t, want, playScenario(t, b, withVerbs, want), "without the shortcuts")
		})
	}
}

type scenario struct {
	orderRun
	how     way
	actors  map[string]*actor
	clients map[string]string // the actors' names, by the client part of their ids
	names   []string          // that have been asked for
	wakeUps *redis.PubSub     // by pattern, so the script does not count it as a listener
}

type actor struct {
	*bidder
	how      way
	channel  string
	listener *redis.PubSub
}

// playScenario returns the text with the results that its commands have now.
func playScenario(t *testing.T, b *bed, how way, text string) string {
	s := &scenario{orderRun: orderRun{b.newRun(t, 1)}, how: how, actors: map[string]*actor{}, clients: map[string]string{}}
	s.wakeUps = b.dbs[0].PSubscribe(t.Context(), Layout{}.WakeChannel("*"))
	defer s.wakeUps.Close()
	_, err := s.wakeUps.Receive(t.Context())
	require.NoError(t, err)

	var played strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		played.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && line[0] != '#' {
			for _, outcome := range s.do(words[0], words[1:]) {
				played.WriteString("  " + outcome + "\n")
			}
		}
	}
	require.NoError(t, b.dbs[0].ACLSetUser(t.Context(), "default", "+@all").Err())
	s.requireSweptClean()
	return played.String()
}

func (s *scenario) do(command string, args []string) (outcome []string) {
	names := s.names
	switch command {
	case "listen":
		s.listen(s.actor(args[0]))
		return nil
	case "hang-up":
		s.hangUp(s.actor(args[0]))
		return nil
	case "deny-counting":
		require.NoError(s.t, s.dbs[0].ACLSetUser(s.t.Context(), "default", "-pubsub").Err())
		return nil
	case "foreign":
		require.NoError(s.t, s.dbs[0].Set(s.t.Context(), args[0], foreignValue, time.Hour).Err())
		require.NoError(s.t, s.dbs[0].HSet(s.t.Context(), "test:expiry", args[0], s.model.after(s.duration(args[1]))).Err())
		return nil
	case "pass":
		s.model.advance(s.duration(args[0]))
	case "crowd":
		for i := range s.number(args[0]) {
			outcome = append(outcome, s.ask("acquire", s.actor(fmt.Sprint(args[1], i+1)), args[2:]))
		}
		names = s.actor(args[1] + "1").Keys
	default:
		outcome = []string{s.ask(command, s.actor(args[0]), args[1:])}
		names = s.actor(args[0]).Keys
	}
	return slices.Concat(slices.Compact(outcome), s.messages(), s.state(names))
}

// ask sends an actor's request, and returns its result in words.
func (s *scenario) ask(command string, a *actor, args []string) string {
	send := func(request Request) Result { return parseResult(s.send(0, a.how, request)[0]) }
	from := a.ticket
	s.configure(a, args)
	switch command {
	case "acquire":
		return s.resultInWords(send(acquiring(a.bidder)), "granted")
	case "try":
		return s.resultInWords(send(trying(a.bidder)), "granted")
	case "release":
		s.model.advance(time.Millisecond) // so that its token is above the marks
		return s.resultInWords(send(a.Release(ReleaseOptions{Drop: &a.ticket, Token: s.model.now})), "released")
	case "retreat":
		return s.resultInWords(send(a.Release(ReleaseOptions{Store: &a.ticket})), "released")
	case "downgrade":
		a.Vote.Kind = Shared
		return s.resultInWords(send(renewing(a.bidder)), "renewed")
	case "move":
		if slices.Contains(args, "late") {
			require.Equal(s.t, Blocked, send(acquiring(a.bidder)).Status)
		}
		return s.resultInWords(send(Move(a.Layout, a.Keys, &from, &a.ticket)), "moved")
	}
	s.t.Fatalf("no command %q", command)
	return ""
}

func (s *scenario) actor(name string) *actor {
	if s.actors[name] == nil {
		s.ids = NewIDs()
		a := &actor{bidder: s.bidder(Exclusive), how: s.how, channel: Layout{}.WakeChannel(s.ids.Client())}
		s.actors[name], s.clients[s.ids.Client()] = a, name
		a.ticket.Time = int64(10 * len(s.actors))
	}
	return s.actors[name]
}

var scenarioKinds = map[string]Kind{"writer": Exclusive, "reader": Shared, "permit": Permit}

func (s *scenario) configure(a *actor, args []string) {
	for _, arg := range args {
		switch word, value, _ := strings.Cut(arg, "="); word {
		case "writer", "reader", "permit":
			a.Vote.Kind, a.ticket.Kind = scenarioKinds[word], scenarioKinds[word]
		case "rank":
			a.ticket.Time = int64(s.number(value))
		case "ttl":
			a.Vote.TTL = s.duration(value)
		case "life":
			a.ticket.Life = s.duration(value)
		case "seat":
			seat, limit, _ := strings.Cut(value, "/")
			a.Vote.Seat, a.Vote.Limit, a.ticket.Limit = s.number(seat), s.number(limit), s.number(limit)
		case "offers":
			a.Offers = true
		case "old":
			a.how = withRelease
		case "old-leading":
			a.how, a.ticket.Kind = withRelease, leading(a.Vote.Kind)
		case "late":
		default:
			a.Keys = append(a.Keys, word)
			s.names = append(s.names, word)
		}
	}
	slices.Sort(s.names)
	s.names = slices.Compact(s.names)
}

func (s *scenario) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(s.t, err)
	return n
}

func (s *scenario) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	require.NoError(s.t, err)
	return d
}

func (s *scenario) listen(a *actor) {
	listener := s.dbs[0].Subscribe(s.t.Context(), a.channel)
	s.t.Cleanup(func() { _ = listener.Close() }) // it may have hung up
	_, err := listener.Receive(s.t.Context())
	require.NoError(s.t, err)
	a.listener = listener
}

// hangUp closes the connection, as the end of a process does, and waits until the server knows.
func (s *scenario) hangUp(a *actor) {
	require.NoError(s.t, a.listener.Close())
	require.Eventually(s.t, func() bool {
		counts, err := s.dbs[0].PubSubNumSub(s.t.Context(), a.channel).Result()
		return err == nil && counts[a.channel] == 0
	}, time.Minute, time.Millisecond)
}
