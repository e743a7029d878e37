package main

import (
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/quorate/quorate/bench/internal/choice"
)

type settings struct {
	events   []event
	locks    []lockKind
	parallel int
}

func parseFlags(args []string, usage io.Writer) (s settings, err error) {
	flags := flag.NewFlagSet("maintenance", flag.ContinueOnError)
	flags.SetOutput(usage)
	eventList := flags.String("event", "all", "a `list` of "+choice.List(events))
	lockList := flags.String("lock", "all", "a `list` of "+choice.List(lockKinds))
	flags.IntVar(&s.parallel, "parallel", 4, "cells that run at once, each on servers of its own")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	if flags.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q; write a list without spaces, or in quotes", flags.Arg(0))
	}
	if s.parallel < 1 {
		return s, fmt.Errorf("-parallel is %d, and must be at least 1", s.parallel)
	}
	var eventErr, lockErr error
	s.events, eventErr = choice.Parse("-event", *eventList, events)
	s.locks, lockErr = choice.Parse("-lock", *lockList, lockKinds)
	return s, errors.Join(eventErr, lockErr)
}
