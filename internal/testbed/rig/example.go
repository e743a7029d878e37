package rig

import (
	"context"
	"errors"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

// ExampleMasters starts n masters that can vote at once. An example has no test to
// fail, so an error ends the program.
func ExampleMasters(n int) (masters []*testbed.Process, stop func()) {
	masters, err := testbed.StartN(n)
	must(err)
	for _, m := range masters {
		must(fresh.SkipQuarantine(context.Background(), m.Admin(), ledger.Layout{}, redlock.DefaultMaxTTL))
	}
	return masters, func() { must(testbed.CloseAll(masters)) }
}

// ExampleClients starts one server, for an example's locks and its data.
func ExampleClients() (locks *redlock.Client, rdb *redis.Client, stop func()) {
	masters, _ := ExampleMasters(1)
	locks, err := redlock.Dial(context.Background(), testbed.Addrs(masters))
	must(err)
	return locks, masters[0].Admin(), func() { must(errors.Join(locks.Close(), masters[0].Close())) }
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
