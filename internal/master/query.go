package master

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// familyOption tells a client in Node.js whether to use IPv4 or IPv6. Hosting platforms have it
// in the URL that all of an application's clients share. Go tries both, and so ignores it.
const familyOption = "family"

// without takes an option out of a query, and leaves the rest as it was written.
func without(name, query string) string {
	isNamed := func(option string) bool { return strings.HasPrefix(option, name+"=") }
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), isNamed), "&")
}

// parseWith reads a URL with one of go-redis's parsers. Their errors may repeat a password. So if
// the URL is rejected, it is tried part by part, to find the one that is to blame.
func parseWith[Options any](parse func(string) (*Options, error), u url.URL) (*Options, error) {
	options, err := parse(u.String())
	if err == nil {
		return options, nil
	}
	query := u.RawQuery
	rejects := func(option string) bool {
		u.RawQuery = option
		_, err := parse(u.String())
		return err != nil
	}
	if rejects("") {
		return nil, errors.New("its path is no database number, or no socket's path; " + escapeAdvice)
	}
	// A password that was not percent-encoded falls apart into what looks like options.
	mayHavePassword := strings.Contains(query, "@") || strings.Contains(query, "password=")
	for option := range strings.SplitSeq(query, "&") {
		name, _, hasValue := strings.Cut(option, "=")
		if hasValue && !mayHavePassword && rejects(option) {
			return nil, rejectedOption(name)
		}
	}
	return nil, errors.New("go-redis rejects one of its query options, which is not named as it may be part of a password; " + escapeAdvice)
}

// aboutTLS matches the names under which the clients of other languages take their TLS settings.
var aboutTLS = regexp.MustCompile(`(?i)ssl|tls|cert|verify|sni`)

// rejectedOption is an error, since to ignore the option could mean to do without TLS, or to lock in another database.
func rejectedOption(name string) error {
	advice := "correct it, or leave it out if it is meant for another client"
	if aboutTLS.MatchString(name) {
		advice = "TLS comes from rediss://, and its settings from WithTLS, or from --cacert, --cert, --key and --sni"
	}
	return fmt.Errorf("go-redis does not know its query option %q, or rejects the value: %s", name, advice)
}
