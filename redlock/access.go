package redlock

import (
	"crypto/tls"
	"errors"
)

var errAccessIsForDial = errors.New("WithTLS and the options for passwords are for Dial: a borrowed client connects by its own options")

// WithTLS gives [Dial] roots of your own, a client certificate, or other TLS settings,
// for masters and Sentinels alike. Every URL must then have TLS, as rediss:// does, so
// that none is reached in plain text by mistake. Without a ServerName, the URL says which
// host a certificate must name. A nil config stands for the defaults, and still demands TLS.
func WithTLS(config *tls.Config) Option {
	if config == nil {
		config = &tls.Config{}
	}
	return func(s *settings) { s.access.TLS = config }
}

// WithPassword gives [Dial] the password of each master whose URL has none. It needs no
// percent-encoding. A user's name stays in the URL: redis://user@host:port.
func WithPassword(password string) Option { return WithPasswordFunc(fixed(password)) }

// WithPasswordFunc is [WithPassword] for a password that changes while the client runs. Every new
// connection calls current, from any goroutine, and a client that is locking connects about once a
// second. So it must be quick: return a password that is at hand, and fetch the next one elsewhere.
func WithPasswordFunc(current func() string) Option {
	return func(s *settings) { s.access.Password = current }
}

// WithSentinelPassword is [WithPassword] for the Sentinels themselves.
func WithSentinelPassword(password string) Option { return WithSentinelPasswordFunc(fixed(password)) }

// WithSentinelPasswordFunc is [WithPasswordFunc] for the Sentinels themselves.
func WithSentinelPasswordFunc(current func() string) Option {
	return func(s *settings) { s.access.SentinelPassword = current }
}

// fixed returns nil for the empty password, which stands for none.
func fixed(password string) func() string {
	if password == "" {
		return nil
	}
	return func() string { return password }
}
