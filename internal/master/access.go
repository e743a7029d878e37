package master

import (
	"cmp"
	"crypto/tls"
	"errors"
)

// Access is what a client is given beside its URLs, to be let in.
type Access struct {
	TLS *tls.Config // nil: as the URL says
	// Each password is for the URLs that have none in its place, and is asked for by every new connection. Both may be nil.
	Password, SentinelPassword func() string
}

// Given reports whether there is anything beside the URLs.
func (a Access) Given() bool { return a.TLS != nil || a.Password != nil || a.SentinelPassword != nil }

// secure returns the TLS settings to use for a URL, given those that go-redis has derived from it. It refuses
// where the URL would make the user's own settings have no effect.
func (a Access) secure(fromURL *tls.Config) (*tls.Config, error) {
	switch {
	case a.TLS == nil:
		return fromURL, nil
	case fromURL == nil:
		return nil, errors.New("certificates or other TLS settings were given, and it would be reached in plain text: " +
			"write it as a rediss:// or valkeys:// URL")
	case fromURL.InsecureSkipVerify && a.TLS.RootCAs != nil:
		return nil, errors.New("a CA was given, and its skip_verify would ignore that: leave one of them out")
	}
	config := a.TLS.Clone()
	config.ServerName = cmp.Or(config.ServerName, fromURL.ServerName)
	config.InsecureSkipVerify = config.InsecureSkipVerify || fromURL.InsecureSkipVerify
	return config, nil
}

// login gives a new connection its user and password.
type login = func() (user, password string)

// loginOf returns the login that uses the password given beside a URL. It returns nil if the URL's own password
// counts, which may be empty on purpose.
func loginOf(user, own string, meantEmpty bool, given func() string) login {
	if own != "" || meantEmpty || given == nil {
		return nil
	}
	return func() (string, string) { return user, given() }
}

// loginAdvice says where a refused password has come from, and how it is written there.
// It is the same for every password, and so tells nothing about one.
func (a Access) loginAdvice(group string) string {
	advice := "a URL's password follows a colon, as in redis://:password@host, with any % in it written as %25"
	if group == "sentinel" {
		advice = "the user and password before the URL's @ are the Sentinels', and the master's go in username= and password=, " +
			"where + is written as %2B, and ; & # % as %3B %26 %23 %25"
	}
	if a.Password != nil || a.SentinelPassword != nil {
		advice += "; a password that is given beside the URL counts only where that has none"
	}
	return advice
}
