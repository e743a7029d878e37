package ledger

import (
	"strconv"
	"strings"
)

// shapes defines every text that is read by position. Go encodes by this table, and the Lua's
// ${shape.field} is replaced by that field's positions, so the two cannot disagree.
//
// A field is name:width, or name:shape for an earlier shape, or just that shape's name. The last field
// may be name:0, and then runs to the end. For example, a vote's id has 22 characters and its kind
// follows, so sub(text, ${vote.kind}) becomes sub(text, 23, 23).
//
// Numbers are decimal, with leading zeros. Points in time and tokens are in microseconds. The
// durations ttl, life, least, remain and stand are in milliseconds.
var shapes = [][2]string{
	// These are stored, so a change to one is a new format.
	{"id", "client:12 count:10"},
	{"rank", "time:16 id"},
	{"vote", "id kind:1 seat:4 limit:4 ttl:9 token:16 label:0"},
	{"record", "deadline:16 vote"},
	{"ticketBody", "kind:1 limit:4 flag:1"},
	{"offer", "ticketBody spare:4 bucket:14 vote"}, // one more sign follows the vote
	{"group", "deadline:16 keys:0"},
	{"quarantine", "start:16 slash:1 length:0"},
	{"sweep", "due:16 cursor:0"},
	{"sized", "size:4 text:0"},

	// These are only sent, and may change. A bid is an acquire, a swap or a raise. A bequest copies an
	// old primary's vote to the new one. The last two are a message to a waiter, and part of an
	// answer.
	{"ticket", "rank kind:1 limit:4 life:4"},
	{"request", "verb:1 keys:3 arguments:0"},
	{"header", "verb:1 keys:3"},
	{"bid", "header mark:16 offers:1 ticket bucket:14 vote"}, // further names' buckets follow the vote
	{"renewal", "header least:16 vote"},
	{"release", "header tombstone:1 remain:11 token:16 drop:ticket store:ticket vote"},
	{"move", "header from:rank to:rank"},
	{"revocation", "header vote"},
	{"bequest", "header stand:16 revoked:1 rest:0"},                      // the rest is a version, a space and a vote
	{"handOff", "id sign:1 vote:id proposal:16 token:16 time:16 rest:0"}, // the rest is limits and identity
	{"inspected", "left:16 revoked:1 vote"},
}

// field is a place in a text. An open one has a fixed part of width bytes, and then
// runs to the end.
type field struct {
	at, width int
	open      bool
}

// fields has each shape by its name, and each of its fields by a path, such as bid.vote.ttl.
var fields = layOut(shapes)

func layOut(shapes [][2]string) map[string]field {
	all := map[string]field{}
	for _, shape := range shapes {
		var whole field
		for part := range strings.FieldsSeq(shape[1]) {
			name, kind, named := strings.Cut(part, ":")
			if !named {
				kind = name
			}
			path, one := shape[0]+"."+name, all[kind]
			if width, err := strconv.Atoi(kind); err == nil {
				one = field{width: width, open: width == 0}
			}
			for inner, f := range all {
				if rest, nested := strings.CutPrefix(inner, kind+"."); nested {
					all[path+"."+rest] = field{whole.width + f.at, f.width, f.open}
				}
			}
			all[path] = field{whole.width, one.width, one.open}
			whole.width, whole.open = whole.width+one.width, one.open
		}
		all[shape[0]] = whole
	}
	return all
}

func fieldAt(path string) field {
	f, found := fields[path]
	if !found {
		panic("ledger: no field " + path)
	}
	return f
}

// inLua returns the arguments of string.sub for a path, or for #path its width.
func inLua(path string) string {
	path, wantsWidth := strings.CutPrefix(path, "#")
	switch f := fieldAt(path); {
	case wantsWidth:
		return strconv.Itoa(f.width)
	case f.open:
		return strconv.Itoa(f.at + 1)
	default:
		return strconv.Itoa(f.at+1) + ", " + strconv.Itoa(f.at+f.width)
	}
}

// in returns the field's part of b.
func (f field) in(b []byte) []byte { return b[f.at : f.at+f.width] }

// of returns the field's part of text.
func (f field) of(text string) string {
	if f.open {
		return text[f.at:]
	}
	return text[f.at : f.at+f.width]
}

func (f field) putNumber(b []byte, n int64) {
	for i := f.at + f.width - 1; i >= f.at; i, n = i-1, n/10 {
		b[i] = byte('0' + n%10)
	}
}
