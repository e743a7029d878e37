package main

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Settings come from files that people save, and each tool passes on more or less of the file
// with the value: the carriage return of a Windows line end, a byte-order mark, white space, or
// quotes, which a shell removes and Docker's --env-file does not. Together these are the
// wrapping. Most settings are read without it. Those that decide which lock is taken refuse it.

const (
	byteOrderMark = '\ufeff'
	quotes        = `"'`
)

// trim removes what cannot be seen from both ends of text.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == byteOrderMark })
}

// unwrap returns a value without its wrapping. Quotes go only if one pair encloses the whole.
func unwrap(text string) string {
	text = trim(text)
	if !beginsWithQuote(text) {
		return text
	}
	inside, after, closed := strings.Cut(text[1:], text[:1])
	if !closed || after != "" {
		return text
	}
	return trim(inside)
}

func beginsWithQuote(text string) bool { return strings.IndexAny(text, quotes) == 0 }

// requireBare refuses a prefix or a lock's name that has any wrapping.
//
// These two make up the lock's key, so no guess is safe. Used as it is, the text names another
// lock than on a machine with a clean file. But the library and earlier releases do use it as it
// is, and a fleet is upgraded one process at a time. So cleaning it would run the job beside a
// holder that has read the very same file. Only a refusal runs the job beside neither.
//
// The text stays out of the error, as a password may have been put in its place.
func requireBare(what, text string) error {
	var flaw string
	switch {
	// A script may have built the text from several variables, so these two count anywhere.
	case strings.ContainsRune(text, '\r'):
		flaw = "has a carriage return, as a file with Windows line ends leaves"
	case strings.ContainsRune(text, byteOrderMark):
		flaw = "has a byte-order mark, as editors on Windows put at the start of a file"
	case trim(text) != text:
		flaw = "begins or ends with white space"
	case beginsWithQuote(text):
		flaw = "begins with a quote, as Docker's --env-file leaves in"
	default:
		return nil
	}
	return ambiguousKey(what, flaw)
}

// ambiguousKey warns against the obvious mend too, since a corrected machine takes another lock than the rest.
func ambiguousKey(what, flaw string) error {
	return fmt.Errorf("%s %s, so it is unclear which lock is meant: stop all jobs that run with it, and then remove that on every machine", what, flaw)
}

// variable returns the unwrapped value of an environment variable.
func variable(name string) string { return unwrap(os.Getenv(name)) }

// mendVariableNames gives our variables their proper names. With `env $(cat file)`, a byte-order
// mark becomes part of the first name in the file, and that setting would silently be missing.
// The prefix is left for readPrefix to refuse.
func mendVariableNames() error {
	for _, entry := range os.Environ() {
		written, value, _ := strings.Cut(entry, "=")
		name := trim(written)
		if name == written || name == prefixVar || !strings.HasPrefix(name, "REDLOCK_") {
			continue
		}
		if other := variable(name); other != "" && other != unwrap(value) {
			return fmt.Errorf("%s is set twice, once with a byte-order mark or white space in its name: remove one", name)
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
		if err := os.Unsetenv(written); err != nil {
			return err
		}
	}
	return nil
}

// readPrefix returns the prefix that the environment gives.
func readPrefix() (string, error) {
	for _, entry := range os.Environ() {
		written, _, _ := strings.Cut(entry, "=")
		if written != prefixVar && trim(written) == prefixVar {
			return "", requireBare("the name of the variable "+prefixVar, written)
		}
	}
	prefix := os.Getenv(prefixVar)
	if strings.Contains(prefix, " #") || strings.Contains(prefix, "\t#") {
		return "", ambiguousKey(prefixVar, "seems to end in a comment, as Docker's --env-file leaves in")
	}
	return prefix, requireBare(prefixVar, prefix)
}

// unwrapFlags makes the flags of cmd and its subcommands read their values without the wrapping.
func unwrapFlags(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		// The prefix must be bare, and the quotes in a line for the shell are the shell's.
		if flag.Name != "prefix" && flag.Name != "command" {
			flag.Value = unwrapping{flag.Value}
		}
	})
	for _, sub := range cmd.Commands() {
		unwrapFlags(sub)
	}
}

// unwrapping is a flag's value that never sees the wrapping.
type unwrapping struct{ pflag.Value }

func (u unwrapping) Set(text string) error { return u.Value.Set(unwrap(text)) }
