package ledger

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const recordVoteAt = 16

// entry is a live vote, ticket or tombstone, as the ledger stores it.
type entry struct {
	Deadline int64
	Body     string
}

// entries returns what the model expects of each list of a name, by node id.
func (n *modelName) entries(key string) map[string]entry {
	all := map[string]entry{}
	for _, v := range n.votes {
		all["vote:"+nodeOf(v.Vote)] = entry{v.deadline, string(v.Encode())}
	}
	for rank, t := range n.tickets {
		body := fmt.Sprintf("%c%04d", t.Kind, t.Limit)
		if t.offer != nil {
			body += fmt.Sprintf("@%04d%s%s.", t.offer.spare, Layout{}.appendBucket(nil, key), t.offer.Encode())
		}
		all["ticket:"+rank] = entry{t.deadline, body}
	}
	for id, t := range n.tombstones {
		all["tombstone:"+string(id[:])] = entry{t.deadline, map[bool]string{false: "released", true: "revoked"}[t.revoked]}
	}
	return all
}

func nodeOf(v Vote) string {
	if v.Kind == Permit {
		return fmt.Sprintf("%04d", v.Seat)
	}
	return string(v.ID[:])
}

// ledgerReader takes a copy of a ledger apart. It removes each field that it has
// reached, so that those which nothing points to remain.
type ledgerReader struct {
	t      *testing.T
	fields map[string]string
}

func (r ledgerReader) take(field string) string {
	value := r.fields[field]
	delete(r.fields, field)
	return value
}

func (r ledgerReader) micros(digits string) int64 {
	n, err := strconv.ParseInt(digits, 10, 64)
	require.NoError(r.t, err)
	return n
}

// name returns all entries of a key, after checking the form of its lists.
func (r ledgerReader) name(key string) map[string]entry {
	all, only := map[string]entry{}, r.take(key)
	if record, lists := strings.CutPrefix(only, "*"); lists {
		head := strings.SplitN(record, " ", 8)
		require.Len(r.t, head, 8)
		r.list(all, "vote", key, head[0], head[1])
		require.Equal(r.t, len(all), strings.Count(head[6], "1")+r.readers(all, head[6]), "seats of %q", record)
		require.True(r.t, len(all) == 0 || len(all) > 1 && head[7] == "", "a lone vote is kept in the record: %q", record)
		r.list(all, "ticket", key, head[2], head[3])
		r.list(all, "tombstone", key, head[4], head[5])
		require.NotEmpty(r.t, all, "a record with empty lists: %q", record)
		only = head[7]
	}
	if only != "" {
		vote, err := ParseVote(only[recordVoteAt:])
		require.NoError(r.t, err)
		all["vote:"+nodeOf(vote)] = entry{r.micros(only[:recordVoteAt]), only[recordVoteAt:]}
	}
	return all
}

// readers counts the shared votes, and checks that each of the others has its seat.
func (r ledgerReader) readers(votes map[string]entry, seats string) (n int) {
	for _, stored := range votes {
		vote, err := ParseVote(stored.Body)
		require.NoError(r.t, err)
		if vote.Kind == Shared {
			n++
		} else {
			require.GreaterOrEqual(r.t, len(seats), vote.Limit)
			require.EqualValues(r.t, '1', seats[vote.Seat])
		}
	}
	return n
}

func (r ledgerReader) list(into map[string]entry, list, key, first, last string) {
	previous, order := "-", ""
	for id := first; id != "-"; {
		node := strings.SplitN(r.take(Namespace+list+":"+id+":"+key), " ", 4)
		require.Len(r.t, node, 4, "%s %s of %q is missing, or reached twice", list, id, key)
		require.Equal(r.t, previous, node[1], "back link of %s %s", list, id)
		sortsBy := node[0]
		if list == "ticket" || strings.HasPrefix(list, "entry:") {
			sortsBy = id
		}
		require.LessOrEqual(r.t, order, sortsBy, "order of %s %s", list, id)
		into[list+":"+id] = entry{r.micros(node[0]), node[3]}
		previous, order, id = id, sortsBy, node[2]
	}
	require.Equal(r.t, last, previous, "last %s of %q", list, key)
}

// indexes checks the form of the indexes that older clients keep of a key's tickets.
func (r ledgerReader) indexes(key string) {
	for _, which := range []string{"s", "n", "w"} {
		if first, last, found := strings.Cut(r.take(Namespace+"index:"+which+":"+key), " "); found {
			r.list(map[string]entry{}, "entry:"+which, key, first, last)
		}
	}
}

var lastingField = regexp.MustCompile("^" + Namespace + "(marker|maxttl|ttlcap|masters|lists|latest|top|[0-9a-f]{3})$")

// requireStores checks that a database holds just what the model does.
func requireStores(t *testing.T, m *model, db snapshot) {
	r := ledgerReader{t, maps.Clone(db.ledger)}
	var top int64
	for key, n := range m.names {
		stored := r.name(key)
		r.indexes(key)
		maps.DeleteFunc(stored, func(_ string, e entry) bool { return e.Deadline <= m.now })
		require.Equal(t, n.entries(key), stored, "entries of %q", key)
		require.Equal(t, n.mark, r.micros("0"+r.take(string(Layout{}.appendBucket(nil, key)))), "mark of %q", key)
		top = max(top, n.mark)

		if n.foreign > m.now {
			require.Equal(t, foreignValue, db.plain[key], "another's key is left alone")
			continue
		}
		var last int64
		for _, vote := range n.votes {
			last = max(last, vote.deadline)
		}
		// Where another's key stood, the plain key returns only with the next change.
		if n.foreign == 0 || db.plain[key] != "" {
			require.Equal(t, last, r.micros("0"+db.expiry[key]), "the plain key %q ends with the last vote", key)
		}
	}
	require.Equal(t, top, r.micros("0"+r.take(Namespace+"top")))
	for field := range r.fields {
		awaitsSweep := strings.HasPrefix(field, Namespace+"posts:")
		require.True(t, lastingField.MatchString(field) || awaitsSweep, "nothing points to %q", field)
	}
}
