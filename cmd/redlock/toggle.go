package main

import (
	"errors"
	"strconv"
	"strings"
)

// toggle is a flag's value that is on or off, in the words that people put into variables.
type toggle struct{ on, given bool }

func (t *toggle) Set(text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		*t = toggle{on: true, given: true}
	case "false", "no", "off", "0":
		*t = toggle{given: true}
	default:
		return errors.New("give true or false")
	}
	return nil
}

func (t *toggle) String() string { return strconv.FormatBool(t.on) }

func (*toggle) Type() string { return "bool" }
