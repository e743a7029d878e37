package testbed

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
)

// ServerEnv names the environment variable that picks another server binary.
const ServerEnv = "QUORATE_SERVER"

// ServerPath finds the server binary: $QUORATE_SERVER, or else redis-server.
func ServerPath() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(ServerEnv), "redis-server"))
	if err != nil {
		return "", fmt.Errorf("install redis-server, or name another binary in %s: %w", ServerEnv, err)
	}
	return path, nil
}

// An Option changes how a Process is started. It holds across restarts.
type Option func(*settings)

type settings struct {
	args       []string
	password   string
	unixSocket bool
	tls        bool
	issuer     *CA // of its certificate for hosts, and of its clients'; may be nil
	hosts      []string
	sentinels  []Option
	fakeClock  bool
	config     string // the configuration file's first contents
}

// WithArgs adds server arguments, such as "--maxmemory", "2mb".
func WithArgs(args ...string) Option {
	return func(s *settings) { s.args = append(s.args, args...) }
}

// WithPassword protects the default user. Replication uses the same password.
func WithPassword(password string) Option {
	return func(s *settings) {
		s.password = password
		s.args = append(s.args, "--requirepass", password, "--masterauth", password)
	}
}

// WithUser adds an ACL user, with one rule per argument, such as "~app:*", "+@all".
func WithUser(name, password string, rules ...string) Option {
	return WithArgs(append([]string{"--user", name, "on", ">" + password}, rules...)...)
}

// WithUnixSocket also listens at Process.SocketPath.
func WithUnixSocket() Option { return func(s *settings) { s.unixSocket = true } }

// WithTLS also listens at Process.TLSAddr, with a self-signed certificate.
func WithTLS() Option { return func(s *settings) { s.tls = true } }

// WithMutualTLS is WithTLS with a certificate of the server's own, for those hosts, and
// demands one of the same CA from clients. A Member then speaks TLS at its Front, and to its peers.
func WithMutualTLS(ca *CA, hosts ...string) Option {
	return func(s *settings) { s.issuer, s.hosts = ca, hosts }
}

// ForSentinels holds the options of a SentinelGroup's Sentinels.
func ForSentinels(opts ...Option) Option { return func(s *settings) { s.sentinels = opts } }

func newSettings(opts []Option) (s settings) {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithSteppableClock allows Process.StepClock. It needs Linux and a C compiler.
func WithSteppableClock() Option { return func(s *settings) { s.fakeClock = true } }
