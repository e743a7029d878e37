package master

import (
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/server"
)

// Source says how to reach a master. Making one does no I/O.
type Source struct {
	Name    string // the address, without credentials
	Cluster bool

	loginAdvice string
	borrowed    redis.UniversalClient
	open        func(*Master) topology
}

// SourcesOf returns the sources of a *redlock.Client, for redlocktest. Package redlock sets it, because a
// method for that would be part of the public API.
var SourcesOf func(client io.Closer) []Source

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
		source = opaqueSource(client)
	case err != nil:
		return Source{}, fmt.Errorf("%w; %s", err, server.BestEffortAdvice)
	}
	source.borrowed = client
	return source, nil
}

// opaqueSource is a master that can be reached only through a borrowed client.
func opaqueSource(client redis.UniversalClient) Source {
	return Source{Name: nameOf(client), open: func(m *Master) topology {
		return (&single{master: m, named: newPeers(m, nil)}).open(client)
	}}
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
	// With no pool for pipelines, a renewal would queue behind the application's blocking reads.
	// Then only the client's settings are borrowed.
	var lent redis.UniversalClient
	if client.PoolStats().PipelineStats != nil {
		lent = client
	}
	switch {
	case sentinels != nil:
		return sentinelSource(sentinels, nil, lent)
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
	}, lent), nil
}
