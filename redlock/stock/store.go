package stock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/eviction"
	"github.com/quorate/quorate/internal/rewind"
	"github.com/quorate/quorate/redlock"
)

var (
	//go:embed records.lua
	recordsSource string
	//go:embed counts.lua
	countsSource string
	//go:embed stock.lua
	stockSource string
	//go:embed recount.lua
	recountSource string

	commonSource  = eviction.Guard + rewind.Guard + recordsSource + countsSource
	stockScript   = redis.NewScript(commonSource + stockSource)
	recountScript = redis.NewScript(commonSource + recountSource)
)

type verb string

const (
	count    verb = "count"
	prune    verb = "prune" // settled once no record is left that is due
	restock  verb = "restock"
	giveBack verb = "giveback"
	look     verb = "look"  // is the order settled, or sold out? It changes no count.
	claim    verb = "claim" // as look, and fences off the segments' earlier holders
	take     verb = "take"  // as claim, and takes; if it finds too little, its tokens are spent

	begin  verb = "begin"  // a recount, after which all other calls are refused
	enter  verb = "enter"  // some records from the books
	finish verb = "finish" // the recount, with what is left
)

// call is one run of a script.
type call struct {
	verb     verb
	id       string
	quantity int64
	caller   string // new for each Take, to tell its re-sent script from a retried order
	token    int64  // of a recount
	locks    []locked
	list     []int64  // recount.lua says what its steps have here
	records  []string // the keys that a recount enters
}

// answer is a reply that is no refusal.
type answer struct {
	settled bool // the call's id has had its effect,
	repeat  bool // through an earlier caller
	left    int64
	counts  []int64 // what is left in each segment
}

// sighting is where a process last saw the item, and the token of its last recount by then.
type sighting struct {
	stamp   string
	recount int64
}

// errShort says that there is enough, but not in the segments that are locked.
var errShort = errors.New("the locked segments have too little")

// errSpent says that a segment's token is higher than the caller's by just one. That may be a
// later holder's, or the mark that an earlier copy of the same take has left when it was refused.
var errSpent = fmt.Errorf("%w: its token is below the segment's", redlock.ErrLost)

func (s *Stock) hashKey() string             { return s.prefix + "stock:v1:{" + s.name + "}" }
func (s *Stock) orderKey(id string) string   { return s.hashKey() + ":order:" + id }
func (s *Stock) restockKey(id string) string { return s.hashKey() + ":restock:" + id }

func (s *Stock) send(ctx context.Context, c call) *redis.Cmd {
	hash := s.hashKey()
	script, keys := stockScript, []string{hash, hash + ":index"}
	switch c.verb {
	case count, prune:
	case begin, enter, finish:
		script, keys = recountScript, append(keys, c.records...)
	case restock:
		keys = append(keys, s.restockKey(c.id))
	default:
		keys = append(keys, s.orderKey(c.id))
	}
	seen := s.lastSeen.Load()
	return rewind.Run(ctx, s.store, s.durable, "stock.WithDurableStore", func(durable bool) *redis.Cmd {
		args := []any{
			string(c.verb), s.segments, s.retention.Milliseconds(), c.quantity, c.caller, c.token,
			durable, s.books != nil, seen.stamp, seen.recount,
		}
		for _, one := range c.locks {
			args = append(args, one.segment, one.token)
		}
		for _, number := range c.list {
			args = append(args, number)
		}
		return eviction.Run(ctx, s.store, hash, func(checked bool) *redis.Cmd {
			return script.Run(ctx, s.store, keys, append(args, checked)...)
		})
	})
}

// run makes a call. The reply has an outcome and its detail. If the counts can be trusted, it
// goes on with each segment's count, each segment's token and a sighting, which are noted.
func (s *Stock) run(ctx context.Context, c call) (answer, error) {
	reply, err := s.send(ctx, c).Slice()
	if err != nil {
		return answer{}, err
	}
	outcome, _ := reply[0].(string)
	detail, _ := reply[1].(string)
	var counts []int64
	if len(reply) > 2 {
		counts = integers(reply[2])
		s.shelf.note(counts, integers(reply[3]))
		stamp, _ := reply[4].(string)
		recount, _ := reply[5].(int64)
		s.lastSeen.Store(&sighting{stamp, recount})
	}
	left := sum(counts)
	if err := s.refusal(c, outcome, detail, left); err != nil {
		return answer{}, err
	}
	return answer{settled: outcome != "open", repeat: outcome == "repeat", left: left, counts: counts}, nil
}

func integers(reply any) []int64 {
	list, _ := reply.([]any)
	numbers := make([]int64, len(list))
	for i, item := range list {
		numbers[i], _ = item.(int64)
	}
	return numbers
}

func (s *Stock) refusal(c call, outcome, detail string, left int64) error {
	switch outcome {
	case "lost":
		return invalid("its key %q was evicted or deleted: see that the store's maxmemory-policy is not allkeys-*, "+
			"and call Recount", detail)
	case "segments":
		return invalid("it is stored with %s segments, not %d", detail, s.segments)
	case "uncounted":
		return s.errUncounted
	case "short":
		return errShort
	case "soldout":
		return fmt.Errorf("%w: %d wanted, %d left", ErrSoldOut, c.quantity, left)
	case "unstocked":
		return fmt.Errorf("%w: call Restock, or check the item's name, the prefix and the store", ErrNeverStocked)
	case "mismatch":
		return fmt.Errorf("%w: %q was for %s, not %d", ErrMismatch, c.id, detail, c.quantity)
	case "returned":
		return fmt.Errorf("%w: %q", ErrGivenBack, c.id)
	case "noorder":
		return fmt.Errorf("%w: %q", ErrNoOrder, c.id)
	case "lostrecord":
		return invalid("%q has had its effect, and its record was evicted or deleted: settle it by your own books, "+
			"and see that the store's maxmemory-policy is not allkeys-*", c.id)
	case "spent":
		return errSpent
	case "stale":
		return fmt.Errorf("%w: its token is below the segment's, %s", redlock.ErrLost, detail)
	case "stopped":
		return fmt.Errorf("the store refused to read a record that is due (%s): prune again later if its Cluster slot "+
			"is migrating, or else let scripts use keys that they have not declared", detail)
	case "full":
		return invalid("%d more than the %d left would pass the limit of %d", c.quantity, left, int64(MaxQuantity))
	}
	return nil
}
