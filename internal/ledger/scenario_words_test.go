package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// whose returns the name of the actor that has made an id.
func (s *scenario) whose(id string) string { return s.clients[id[:idCount.at]] }

func (s *scenario) resultInWords(r Result, done string) string {
	if r.Absent {
		return "had no vote"
	}
	if r.Status == Done {
		return done
	}
	require.Equal(s.t, Blocked, r.Status)
	who, seats := r.Blocker()
	words := map[string]string{"s": "held by readers", "p": "held by permits", ForeignLock: "held by another library"}[who]
	switch len(who) {
	case len(ID{}):
		words = "held by " + s.whose(who)
	case ticketKind.at:
		words = "behind " + s.whose(who[ticketID.at:])
	}
	if seats != "" {
		words += ", seats " + seats
	}
	return "refused: " + words
}

// messages says who has been woken, or handed a name, since the last call.
func (s *scenario) messages() (lines []string) {
	const end = "end"
	require.NoError(s.t, s.dbs[0].Publish(s.t.Context(), Layout{}.WakeChannel(end), end).Err())
	var woken []string
	for {
		message, err := s.wakeUps.ReceiveMessage(s.t.Context())
		require.NoError(s.t, err)
		if message.Payload == end {
			break
		}
		who, seat := s.whose(message.Payload), message.Payload[len(ID{}):]
		require.Equal(s.t, s.actors[who].channel, message.Channel)
		switch handOff := ParseHandOff(message.Payload); {
		case handOff != nil:
			require.Equal(s.t, s.actors[who].Vote.ID, handOff.Vote)
			lines = append(lines, "hands off to "+who)
		case seat != "":
			woken = append(woken, fmt.Sprintf("%s (to seat %d)", who, s.number(seat)))
		default:
			woken = append(woken, who)
		}
	}
	if woken != nil {
		lines = append(lines, "wakes "+listInWords(woken))
	}
	return lines
}

// state has a line for each of these names, with its live votes and tickets.
func (s *scenario) state(names []string) (lines []string) {
	r := ledgerReader{s.t, s.snapshot(0).ledger}
	for _, key := range slices.Sorted(slices.Values(names)) {
		var holders, waiters []string
		entries := r.name(key)
		for _, node := range slices.Sorted(maps.Keys(entries)) {
			list, id, _ := strings.Cut(node, ":")
			switch stored := entries[node]; {
			case stored.Deadline <= s.model.now:
			case list == "vote":
				holders = append(holders, s.whose(stored.Body))
			case list == "ticket":
				waiters = append(waiters, s.whose(id[ticketID.at:])+signsInWords(stored.Body))
			}
		}
		slices.Sort(holders)
		line := key + ": free"
		if holders != nil {
			line = key + ": held by " + listInWords(holders)
		}
		if waiters != nil {
			line += "; waiting " + listInWords(waiters)
		}
		lines = append(lines, line)
	}
	return lines
}

func signsInWords(body string) string {
	var words []string
	for _, sign := range [][2]string{{"@", "offers"}, {"~", "listened"}, {"!", "leads"}, {"+", "several"}} {
		if strings.Contains(body, sign[0]) {
			words = append(words, sign[1])
		}
	}
	if words == nil {
		return ""
	}
	return " (" + strings.Join(words, ", ") + ")"
}

// listInWords leaves out the middle of a long list.
func listInWords(items []string) string {
	if n := len(items); n > 6 {
		items = slices.Concat(items[:1], []string{fmt.Sprint(n-4, " more")}, items[n-3:])
	}
	return strings.Join(items, ", ")
}
