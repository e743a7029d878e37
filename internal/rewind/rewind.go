// Package rewind notices that a store may have gone back in time. A Redis that restarts comes
// back with its last snapshot, and a promoted replica lacks the last writes. Nothing in the data
// shows that. So a recipe stamps its key with who the server is, and compares the stamp in every
// script that relies on the key.
package rewind

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

// Guard is Lua that goes before a script, and defines compareStamp and refuseAnonymous.
//
//go:embed stamp.lua
var Guard string

// Run calls send, which runs a script that has the [Guard]. The script compares no stamp if it is
// told that the store is durable, and writes nothing before it calls refuseAnonymous.
//
// A store that does not show who it is gets an error that names option, by which a user can say
// that it is durable. The exception is miniredis, which lives and dies with its test.
func Run(ctx context.Context, rdb redis.UniversalClient, durable bool, option string, send func(durable bool) *redis.Cmd) *redis.Cmd {
	cmd := send(durable)
	if !redis.HasErrorPrefix(cmd.Err(), "ANONYMOUSSTORE") {
		return cmd
	}
	err := rdb.Info(ctx, "server").Err()
	if redis.HasErrorPrefix(err, "section (server) is not supported") {
		return send(true)
	}
	return redis.NewCmdResult(nil, fmt.Errorf("%w: the store shows scripts no run_id and master_replid, so a restart or failover "+
		"that loses writes would go unnoticed: add +info to the ACL of its user, or if it loses no write, say so with %s",
		redlock.ErrConfig, option))
}
