package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/quorate/quorate/redlock"
)

// The exit statuses, from flock, sysexits.h and the shell.
const (
	exitFailure   = 1
	exitUsage     = 64
	exitNoQuorum  = 69
	exitIO        = 74
	exitLost      = 75
	exitStillHeld = 75 // of revoke
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128 // plus the signal's number
)

// exitError ends the program with a status of its own. Without a cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d", e.code) }

// report prints a command's error, and returns the exit status for it.
func report(err error) int {
	code := exitUsage // ErrConfig, and whatever is wrong with the arguments
	if exit, ok := errors.AsType[*exitError](err); ok {
		code, err = exit.code, exit.cause
	} else if errors.Is(err, redlock.ErrNoQuorum) {
		code = exitNoQuorum
	} else if err == nil {
		code = 0
	}
	if err != nil {
		say("%s", reason(err))
	}
	return code
}

func reason(err error) string {
	if err == nil {
		return ""
	}
	return strings.TrimPrefix(err.Error(), "redlock: ")
}

// lineBreaks are those of cobra's suggestions, and of errors.Join.
var lineBreaks = strings.NewReplacer("\n\n", "; ", "\n\t", " ", "\n", "; ")

// say writes a message of our own to stderr, as one line.
func say(format string, args ...any) {
	message := withoutSecrets(fmt.Sprintf(format, args...), os.Args[1:])
	message = lineBreaks.Replace(strings.TrimSpace(message))
	fmt.Fprintln(os.Stderr, "redlock:", printable(message))
}

// withoutSecrets hides the credentials of URLs in args. A URL in the wrong place
// comes back in a message as an unknown command, flag or value.
func withoutSecrets(message string, args []string) string {
	hide := func(secret, mask string) {
		quoted := strconv.Quote(secret)
		message = strings.NewReplacer(secret, mask, quoted[1:len(quoted)-1], mask).Replace(message)
	}
	for _, arg := range args {
		_, url, _ := strings.Cut(arg, "://")
		userEnd, query := strings.LastIndex(url, "@"), strings.Index(url, "password=")
		switch {
		case userEnd >= 0 && query >= 0:
			hide("://"+url, "://***")
		case userEnd >= 0:
			hide("://"+url[:userEnd+1], "://***@")
		case query >= 0:
			hide(url[query:], "password=***")
		}
	}
	return message
}
