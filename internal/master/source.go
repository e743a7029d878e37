package master

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/server"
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
	if s.borrowed == nil {
		return other.borrowed == nil && s.Name == other.Name
	}
	return reflect.ValueOf(s.borrowed).Comparable() && s.borrowed == other.borrowed
}

// Borrow uses a client of the caller's, and never closes it. A failover client
// needs an entry in sentinels: the options that it was made with. For best effort, any will do.
func Borrow(client redis.UniversalClient, sentinels map[*redis.Client]*redis.FailoverOptions, bestEffort bool) (source Source, err error) {
	if value := reflect.ValueOf(client); client == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return Source{}, errors.New("the client is nil")
	}
	switch client := client.(type) {
	case *redis.Client:
		source, err = borrowServer(client, sentinels[client])
	case interface{ Options() *redis.ClusterOptions }:
		source, err = clusterSource(client.Options())
	case *redis.Ring:
		err = errors.New("a Ring moves keys between servers when one fails, and loses their locks: " +
			"give each server as a master of its own")
	default:
		err = fmt.Errorf("a %T hides which server answers: pass the *redis.Client or *redis.ClusterClient itself", client)
	}
	switch {
	case err != nil && bestEffort:
		source = addressSource(redis.Options{Addr: nameOf(client)}, client)
	case err != nil:
		return Source{}, fmt.Errorf("%w; %s", err, server.BestEffortAdvice)
	}
	source.borrowed = client
	return source, nil
}

// nameOf returns a client's address, or else its type.
func nameOf(client redis.UniversalClient) string {
	if plain, ok := client.(interface{ Options() *redis.Options }); ok {
		return plain.Options().Addr
	}
	return fmt.Sprintf("%T", client)
}

func borrowServer(client *redis.Client, sentinels *redis.FailoverOptions) (Source, error) {
	given := client.Options()
	switch {
	case sentinels != nil:
		return sentinelSource(sentinels, client)
	case given.Addr == "FailoverClient":
		return Source{}, errors.New("a failover client trusts any one Sentinel, and hides them all: " +
			"add WithSentinels(client, itsFailoverOptions), or Dial a redis+sentinel:// URL")
	}
	// Only what says where and who is copied. go-redis has rewritten the rest, and
	// goes on writing to some of it.
	return addressSource(redis.Options{
		Network: given.Network, Addr: given.Addr, DB: given.DB, Dialer: given.Dialer, OnConnect: given.OnConnect,
		Username: given.Username, Password: given.Password, AuthEmptyPassword: given.AuthEmptyPassword, ClientName: given.ClientName,
		CredentialsProvider: given.CredentialsProvider, CredentialsProviderContext: given.CredentialsProviderContext,
		StreamingCredentialsProvider: given.StreamingCredentialsProvider,
	}, client), nil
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
	scheme, group, _ := strings.Cut(strings.ToLower(scheme), "+")
	plain := group == "" && (scheme == "redis" || scheme == "rediss" || scheme == "unix")
	if !plain && (scheme != "redis" && scheme != "rediss" || group != "sentinel" && group != "cluster") {
		return Source{}, errors.New("its scheme is none of redis://, rediss://, unix://, redis+sentinel:// and redis+cluster://")
	}
	var moreHosts []string
	if !plain {
		rest, moreHosts = cutHosts(rest)
	}
	address = scheme + "://" + rest
	if err := checkURL(address); err != nil {
		return Source{}, err
	}
	for _, host := range moreHosts {
		if _, _, err := net.SplitHostPort(host); err != nil || checkURL("redis://"+host) != nil {
			return Source{}, errors.New("one of its hosts is not host:port")
		}
	}
	return parseURL(address, group, moreHosts)
}

func parseURL(address, group string, moreHosts []string) (Source, error) {
	switch group {
	case "sentinel":
		if options, err := redis.ParseFailoverURL(address); err == nil {
			options.SentinelAddrs = append(options.SentinelAddrs, moreHosts...)
			return sentinelSource(options, nil)
		}
	case "cluster":
		if options, err := redis.ParseClusterURL(address); err == nil {
			options.Addrs = append(options.Addrs, moreHosts...)
			return clusterSource(options)
		}
	default:
		if options, err := redis.ParseURL(address); err == nil {
			return addressSource(*options, nil), nil
		}
	}
	return Source{}, errors.New("its path is no database number, or go-redis rejects one of its query options; " + escapeAdvice)
}

// cutHosts takes all but the first host out of user:password@host1,host2/db?query.
func cutHosts(rest string) (withFirst string, others []string) {
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	hosts := strings.FieldsFunc(rest[start:end], func(r rune) bool { return r == ',' })
	if len(hosts) == 0 {
		return rest, nil
	}
	return rest[:start] + hosts[0] + rest[end:], hosts[1:]
}

const escapeAdvice = "percent-encode any / ? # % @ or space in a password"

// checkURL refuses what go-redis would read as some other address than was meant.
func checkURL(address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return errors.New("it is not a valid URL: check the port, and " + escapeAdvice)
	}
	firstKey, _, _ := strings.Cut(u.RawQuery, "=")
	switch {
	case u.Scheme == "unix" && (u.Host != "" || u.Fragment != "" || strings.Contains(u.Path, "@/")):
		return errors.New("a socket's URL is unix:///path or unix://user:password@/path; " + escapeAdvice)
	case u.Scheme == "unix":
		return nil
	case u.Fragment != "" || strings.Contains(u.Path+firstKey, "@"):
		return errors.New("it has a # or a stray @: " + escapeAdvice)
	case u.Hostname() == "":
		return errors.New("it names no host")
	case strings.Contains(u.Host, ","):
		return errors.New("it names several hosts: give each master a URL of its own")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return errors.New("its port is not between 1 and 65535")
	}
	return nil
}
