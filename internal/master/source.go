package master

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Source says how to reach a master. Making one does no I/O.
type Source struct {
	Name    string // the address, without credentials
	Cluster bool

	borrowed redis.UniversalClient
	open     func(*Master) topology
}

// SameAs reports whether two sources are plainly one master. A borrowed client's
// address proves nothing, as it may have a dialer of its own.
func (s Source) SameAs(other Source) bool {
	return s.borrowed == other.borrowed && (s.borrowed != nil || s.Name == other.Name)
}

// Borrow uses a client of the caller's, and never closes it.
func Borrow(client redis.UniversalClient) (Source, error) {
	switch client := client.(type) {
	case *redis.Client:
		if client == nil {
			break
		}
		if client.Options().Addr == "FailoverClient" {
			return Source{}, errors.New("a Sentinel failover client is not supported")
		}
		return Source{Name: client.Options().Addr, borrowed: client, open: func(m *Master) topology {
			// The clone shares the caller's connections, with our timeout.
			return &single{only: m.startLane(client.WithTimeout(m.cfg.Timeout)), release: func() {}}
		}}, nil
	case *redis.Ring:
		return Source{}, errors.New("a Ring moves keys between servers when one fails, and loses their locks: " +
			"give each server as a master of its own")
	case nil:
	default:
		return Source{}, fmt.Errorf("a %T hides which server answers: pass the *redis.Client itself", client)
	}
	return Source{}, errors.New("the client is nil")
}

// Parse reads a master's URL or host:port. No error repeats any part of it,
// since a malformed URL can have its password anywhere.
func Parse(address string) (Source, error) {
	address = strings.TrimSpace(address)
	scheme, rest, found := strings.Cut(address, "://")
	if !found {
		if _, _, err := net.SplitHostPort(address); err != nil || strings.ContainsAny(address, "@/?#, ") {
			return Source{}, errors.New("it is neither host:port nor a URL such as redis://user:password@host:port")
		}
		scheme, rest = "redis", address
	}
	scheme = strings.ToLower(scheme)
	address = scheme + "://" + rest
	if err := checkURL(address); err != nil {
		return Source{}, err
	}
	switch scheme {
	case "redis", "rediss", "unix":
		options, err := redis.ParseURL(address)
		if err != nil {
			return Source{}, errOptions
		}
		return Source{Name: options.Addr, open: func(m *Master) topology {
			client := m.connect(options)
			return &single{only: m.startLane(client), release: func() { _ = client.Close() }}
		}}, nil
	}
	return Source{}, errors.New("its scheme is none of redis://, rediss:// and unix://")
}

const escapeAdvice = "percent-encode any / ? # % @ or space in a password"

var errOptions = errors.New("its path is no database number, or go-redis rejects one of its query options; " + escapeAdvice)

// checkURL refuses what go-redis would read as some other address than was meant.
func checkURL(address string) error {
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return errors.New("it is not a valid URL: check the port, and " + escapeAdvice)
	case u.Scheme == "unix":
		return nil
	case u.Fragment != "" || strings.Contains(u.Path, "@") || u.User == nil && strings.Contains(firstKey(u.RawQuery), "@"):
		return errors.New("it has a # or a stray @: " + escapeAdvice)
	case u.Hostname() == "":
		return errors.New("it names no host")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return errors.New("its port is not between 1 and 65535")
	}
	return nil
}

func firstKey(query string) string {
	key, _, _ := strings.Cut(query, "=")
	return key
}
