package redlock

import (
	"crypto/tls"
	"errors"
)

var errAccessIsForDial = errors.New("WithTLS, WithPassword and WithSentinelPassword are for Dial: a borrowed client connects by its own options")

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
func WithPassword(password string) Option { return func(s *settings) { s.access.Password = password } }

// WithSentinelPassword is [WithPassword] for the Sentinels themselves.
func WithSentinelPassword(password string) Option {
	return func(s *settings) { s.access.SentinelPassword = password }
}
