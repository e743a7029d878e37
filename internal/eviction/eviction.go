// Package eviction keeps a key that a store has evicted from being taken for a new
// one. Only an allkeys policy evicts keys that have no expiry, so under such a policy
// a missing key is an error. A key that is there needs no check, and costs none.
package eviction

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

// Guard is Lua that goes before a script, and defines refuseIfEvicting.
//
//go:embed guard.lua
var Guard string

// Run calls send, which runs a script that has the [Guard] and passes it checked as
// the last argument. If the script cannot read the policy, Run checks it and calls
// send again. So the script must write nothing before it calls refuseIfEvicting.
func Run(ctx context.Context, rdb redis.UniversalClient, key string, send func(checked bool) *redis.Cmd) *redis.Cmd {
	cmd := send(false)
	if !redis.HasErrorPrefix(cmd.Err(), refusalPrefix) {
		return cmd
	}
	_, policy, _ := strings.Cut(cmd.Err().Error(), refusalPrefix)
	if policy != "unknown" {
		return redis.NewCmdResult(nil, evicting(policy))
	}
	if err := Check(ctx, rdb, key); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	return send(true)
}

const refusalPrefix = "EVICTIONPOLICY "

// Check returns an error if the server of a missing key may have evicted it. A server
// that has no policy to show, such as miniredis, passes.
func Check(ctx context.Context, rdb redis.UniversalClient, key string) error {
	server, err := serverOf(ctx, rdb, key)
	if err != nil {
		return err
	}
	info := redis.NewInfoCmd(ctx, "info", "memory")
	err = server.Process(ctx, info)
	policy := info.Item("Memory", "maxmemory_policy")
	switch {
	case redis.HasErrorPrefix(err, "NOPERM"):
		return fmt.Errorf("%w: the key is missing, and INFO is needed to rule out that the store evicted it: "+
			"add +info to the ACL of the store's user", redlock.ErrConfig)
	case err != nil && !unsupported(err):
		return fmt.Errorf("reading the store's maxmemory-policy: %w", err)
	case strings.HasPrefix(policy, "allkeys"):
		return evicting(policy)
	}
	return nil
}

// serverOf is needed because a sharded client sends INFO to any of its servers.
func serverOf(ctx context.Context, rdb redis.UniversalClient, key string) (redis.UniversalClient, error) {
	switch sharded := rdb.(type) {
	case interface {
		MasterForKey(context.Context, string) (*redis.Client, error)
	}:
		return sharded.MasterForKey(ctx, key)
	case *redis.Ring:
		return sharded.GetShardClientForKey(key)
	default:
		return rdb, nil
	}
}

// unsupported reports whether err is the reply of a server that lacks INFO or the section.
func unsupported(err error) bool {
	return redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "unsupported command") ||
		redis.HasErrorPrefix(err, "section (memory) is not supported")
}

func evicting(policy string) error {
	return fmt.Errorf("%w: the key is missing, and may have been evicted, as the store's maxmemory-policy is %s: "+
		"set it to noeviction or a volatile-* policy", redlock.ErrConfig, policy)
}
