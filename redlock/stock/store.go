package stock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/eviction"
	"github.com/quorate/quorate/redlock"
)

var (
	//go:embed records.lua
	recordsSource string
	//go:embed stock.lua
	stockSource string

	script = redis.NewScript(eviction.Guard + recordsSource + stockSource)
)

type verb string

const (
	count    verb = "count"
	prune    verb = "prune" // settled once no record is left that is due
	restock  verb = "restock"
	giveBack verb = "giveback"
	look     verb = "look"  // is the order settled, or sold out? It changes no count.
	claim    verb = "claim" // as look, and fences off the segments' earlier holders
	take     verb = "take"  // as claim, and takes
)

// call is one run of the script.
type call struct {
	verb     verb
	id       string
	quantity int64
	caller   string // new for each Take, to tell its re-sent script from a retried order
	token    int64
	segments []int // those that are locked
}

// answer is a reply that is no refusal.
type answer struct {
	settled bool // the call's id has had its effect,
	repeat  bool // through an earlier caller
	left    int64
}

// errShort says that there is enough, but not in the segments that are locked.
var errShort = errors.New("the locked segments have too little")

// run makes a call, and notes the counts that come back.
func (s *Stock) run(ctx context.Context, c call) (answer, error) {
	hash := s.prefix + "stock:v1:{" + s.name + "}"
	index := hash + ":index"
	keys := []string{hash, index}
	switch c.verb {
	case count, prune:
	case restock:
		keys = append(keys, hash+":restock:"+c.id)
	default:
		keys = append(keys, hash+":order:"+c.id)
	}
	args := []any{string(c.verb), s.segments, s.retention.Milliseconds(), c.quantity, c.caller, c.token}
	for _, segment := range c.segments {
		args = append(args, segment)
	}
	reply, err := eviction.Run(ctx, s.store, hash, func(checked bool) *redis.Cmd {
		return script.Run(ctx, s.store, keys, append(args, checked)...)
	}).Slice()
	if err != nil {
		return answer{}, err
	}
	outcome, _ := reply[0].(string)
	detail, _ := reply[1].(string)
	switch outcome {
	case "lost":
		return answer{}, invalid("its key %q was evicted or deleted: see that the store's maxmemory-policy is not allkeys-*, "+
			"delete %q and %q, and restock what is left under a new id", detail, hash, index)
	case "segments":
		return answer{}, invalid("it is stored with %s segments, not %d", detail, s.segments)
	}
	counts := integers(reply[2])
	s.shelf.note(counts, integers(reply[3]))
	left := sum(counts)
	if err := c.refusal(outcome, detail, left); err != nil {
		return answer{}, err
	}
	return answer{settled: outcome != "open", repeat: outcome == "repeat", left: left}, nil
}

func integers(reply any) []int64 {
	list, _ := reply.([]any)
	numbers := make([]int64, len(list))
	for i, item := range list {
		numbers[i], _ = item.(int64)
	}
	return numbers
}

func (c call) refusal(outcome, detail string, left int64) error {
	switch outcome {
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
	case "stale":
		return fmt.Errorf("%w: its token %d is below the segment's, %s", redlock.ErrLost, c.token, detail)
	case "stopped":
		return errors.New("a record cannot be read, as while its Cluster slot migrates: prune again later")
	case "full":
		return invalid("%d more than the %d left would pass the limit of %d", c.quantity, left, int64(MaxQuantity))
	}
	return nil
}
