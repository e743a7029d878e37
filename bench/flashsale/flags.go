package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/quorate/quorate/bench/internal/choice"
)

type settings struct {
	locks                []lockKind
	faults               []fault
	stock, shops, buyers int
	work, ttl            time.Duration
	runs                 int
	charge               bool
	json                 bool
	svg, from            string
}

func parseFlags(args []string, usage io.Writer) (s settings, err error) {
	flags := flag.NewFlagSet("flashsale", flag.ContinueOnError)
	flags.SetOutput(usage)
	lockList := flags.String("lock", "mutex,single-node,quorate", "a `list` of "+choice.List(lockKinds))
	faultList := flags.String("fault", "none,failover,pause", "a `list` of "+choice.List(faults))
	flags.IntVar(&s.stock, "stock", 500, "items on sale")
	flags.IntVar(&s.shops, "shops", 2, "shop processes")
	flags.IntVar(&s.buyers, "buyers", 16, "buyers, each with one order under way")
	flags.DurationVar(&s.work, "work", time.Millisecond, "time between reading the stock and writing it")
	flags.DurationVar(&s.ttl, "ttl", 2*time.Second, "every lock's TTL or session timeout, and Quorate's MaxTTL")
	flags.BoolVar(&s.charge, "charge", false, "have each order call a payment service, and count double charges")
	flags.IntVar(&s.runs, "runs", 1, "runs of each lock under each fault")
	flags.BoolVar(&s.json, "json", false, "print JSON instead of a table")
	flags.StringVar(&s.svg, "svg", "", "also draw the results into this `file`")
	flags.StringVar(&s.from, "from", "", "run nothing, and take the results from this `file` of -json output")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	if flags.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q; write a list without spaces, or in quotes", flags.Arg(0))
	}
	var lockErr, faultErr error
	s.locks, lockErr = choice.Parse("-lock", *lockList, lockKinds)
	s.faults, faultErr = choice.Parse("-fault", *faultList, faults)
	return s, errors.Join(lockErr, faultErr, s.check())
}

func (s settings) check() error {
	err := errors.Join(
		within("-stock", s.stock, 10, 1_000_000),
		within("-runs", s.runs, 1, 100),
		within("-shops", s.shops, 2, 16),
		within("-buyers", s.buyers, s.shops, 256),
		within("-ttl", s.ttl, 2*time.Second, time.Minute), // etcd grants no shorter lease
		within("-work", s.work, 0, s.ttl/10))
	if _, missing := os.Stat(filepath.Dir(s.svg)); missing != nil {
		err = errors.Join(err, fmt.Errorf("-svg: %w", missing))
	}
	return err
}

func within[T int | time.Duration](name string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v, and must be from %v to %v", name, value, least, most)
	}
	return nil
}

// pairs lists the runs of one round. A pause is what the fence is for, so it shows Quorate both
// ways. A sale that charges leaves that out, as no fence guards a charge.
func (s settings) pairs() (pairs []pair) {
	for _, f := range s.faults {
		for _, lock := range s.locks {
			pairs = append(pairs, pair{lock, f})
			showsFence := f.name == pause.name && lock.name == quorate.name && !s.charge
			if showsFence && !choice.Has(s.locks, quorateUnfenced.name) {
				pairs = append(pairs, pair{quorateUnfenced, f})
			}
		}
	}
	return pairs
}
