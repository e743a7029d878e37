package main

import (
	"context"
	"errors"
	"regexp"
)

var masterScheme = regexp.MustCompile(`(?i)^(redis|valkey|unix)[^@:/?&=]*://`)

// checkName refuses an argument that is probably not the name that was meant.
func checkName(name string) error {
	// The shell splits a list of masters for want of quotes.
	if masterScheme.MatchString(unwrap(name)) {
		return errors.New("a master's URL stands where a lock's name should: put the list after --masters in quotes")
	}
	return requireBare("the lock's name", name)
}

// checkNamesToInspect is checkName for an operator's commands. The library and earlier releases
// lock any name, so one with wrapping is let through while it is in use, to be seen and revoked.
func (d *deployment) checkNamesToInspect(ctx context.Context, names ...string) error {
	for _, name := range names {
		refusal := checkName(name)
		if refusal == nil {
			continue
		}
		// A URL may have a password, which must not be sent as a key.
		if masterScheme.MatchString(unwrap(name)) {
			return refusal
		}
		info, err := d.client.Inspect(ctx, name)
		if err != nil || !info.Held() && info.Waiters == 0 {
			return refusal
		}
	}
	return nil
}
