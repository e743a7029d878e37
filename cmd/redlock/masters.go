package main

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/redlock"
)

// masterList is the value of --masters, which may be given several times.
type masterList []string

func (l *masterList) Set(text string) error {
	*l = append(*l, splitMasters(text)...)
	return nil
}

// check refuses an empty list, and what a file has left in it that cannot be a master.
func (l *masterList) check() error {
	if len(*l) == 0 {
		return errors.New("no masters: give --masters or set " + mastersVar + ", such as 10.0.0.1:6379,10.0.0.2:6379,10.0.0.3:6379")
	}
	for _, master := range *l {
		switch {
		case beginsWithQuote(master):
			return errors.New("the list of masters has a stray quote: put one pair around the whole list or none, and nothing after it")
		case strings.HasPrefix(master, "#"):
			return errors.New("the list of masters ends in a comment, as Docker's --env-file leaves in: give the comment a line of its own")
		}
	}
	return nil
}

// String shows nothing, as a URL may have a password.
func (*masterList) String() string { return "" }

func (*masterList) Type() string { return "stringArray" }

// splitMasters cuts a list at white space, and at the commas that are no URL's own.
func splitMasters(list string) (masters []string) {
	for word := range strings.FieldsSeq(list) {
		pieces := strings.Split(word, ",")
		for len(pieces) > 0 {
			end := 1
			if isURL(pieces[0]) {
				end = urlLength(pieces)
			}
			if master := strings.Join(pieces[:end], ","); master != "" {
				masters = append(masters, master)
			}
			pieces = pieces[end:]
		}
	}
	return masters
}

// urlLength returns how many pieces make up the URL that begins with the first. That
// is all before the next URL, less any host:port at the end that cannot be its own.
func urlLength(pieces []string) int {
	end := len(pieces)
	if next := slices.IndexFunc(pieces[1:], isURL); next >= 0 {
		end = 1 + next
	}
	for pieces[end-1] == "" {
		end--
	}
	shortest := end
	for shortest > 1 && (pieces[shortest-1] == "" || isHostPort(pieces[shortest-1])) {
		shortest--
	}
	scheme, rest, _ := strings.Cut(strings.Join(pieces[:shortest], ","), "://")
	inHostList := strings.Contains(scheme, "+") && !strings.ContainsAny(rest, "/?")
	// Cut off, the end of a password would be shown as a master's address.
	inPassword := strings.HasPrefix(rest[strings.LastIndexAny(rest, "?&")+1:], "password=")
	if inHostList || inPassword {
		return end
	}
	return shortest
}

func isURL(s string) bool {
	scheme, _, found := strings.Cut(s, "://")
	return found && !strings.ContainsAny(scheme, "@:/?&=")
}

func isHostPort(s string) bool {
	_, port, _ := net.SplitHostPort(s)
	_, err := strconv.ParseUint(port, 10, 64)
	return err == nil && !strings.ContainsAny(s, "@/?&=")
}

// findMaster returns the index of the master that is written as addr, or shown as it.
func findMaster(addr string, written []string, status redlock.Status) (int, error) {
	var shown []string
	for _, m := range status.Masters {
		shown = append(shown, m.Addr)
	}
	// Letter case counts first: it may be all that tells two sockets or Sentinel groups apart.
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for i := range shown {
			if same(withoutSpaces(addr), written[i]) || same(withoutSpaces(addr), withoutSpaces(shown[i])) {
				return i, nil
			}
		}
	}
	// addr is not repeated, as a mistyped URL can have its password anywhere.
	return 0, errors.New("the address is none of the masters, which are: " + strings.Join(shown, " "))
}

func withoutSpaces(s string) string { return strings.Join(strings.Fields(s), "") }
