package main

import (
	"cmp"
	"errors"

	"github.com/spf13/pflag"
)

// flockNames are flock's other names for flags of run.
var flockNames = map[string]string{"timeout": "wait", "nb": "nonblock", "nonblocking": "nonblock"}

// declareFlocks declares the rest of flock's options, so that a script needs no other change
// than the program's name, or is told why it does.
func (r *runner) declareFlocks(flags *pflag.FlagSet) {
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(flockNames[name], name))
	})
	flags.VarPF(flags.Lookup("exclusive").Value, "e", "e", "").NoOptDefVal = "true"
	flags.BoolP("close", "o", false, "") // the command never inherits the lock
	flags.BoolP("no-fork", "F", false, "")
	flags.BoolP("unlock", "u", false, "")
	for _, name := range []string{"e", "close", "no-fork", "unlock"} {
		flags.Lookup(name).Hidden = true
	}
}

// refuseFlocks explains the options that cannot apply.
func refuseFlocks(flags *pflag.FlagSet) error {
	switch {
	case flags.Changed("no-fork"):
		return errors.New("-F cannot apply, as redlock has to stay and renew the lock: leave it out; signals are forwarded to the command")
	case flags.Changed("unlock"):
		return errors.New("-u cannot apply, as the lock is released when its command ends: to take it from a holder, use `redlock revoke`")
	}
	return nil
}
