package master

import (
	"context"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"io/fs"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var scriptSource, scriptHash = joinScript()

func joinScript() (source, hash string) {
	var joined strings.Builder
	names, _ := fs.Glob(luaFiles, "lua/*.lua") // sorted; embedded files cannot fail
	for _, name := range names {
		text, _ := luaFiles.ReadFile(name)
		joined.Write(text)
	}
	sum := sha1.Sum([]byte(joined.String()))
	return joined.String(), hex.EncodeToString(sum[:])
}

// scriptCall is one run of the script.
type scriptCall struct{ *redis.StringSliceCmd }

// NoRetry keeps go-redis from sending a batch again by itself, even on a
// borrowed client. The lane has to know of every send that went unanswered.
func (scriptCall) NoRetry() bool { return true }

// newScriptCall encodes operations on one shard for the master with this bit.
func newScriptCall(ctx context.Context, cfg *Config, id *Identity, bit uint32, ops []*Op, withSource bool) scriptCall {
	keys := 1
	for _, op := range ops {
		keys += len(op.keys)
	}
	// go-redis takes a *string as it takes a string, and that needs no allocation.
	args := make([]any, 0, 7+keys+len(ops))
	if withSource {
		args = append(args, "eval", &scriptSource)
	} else {
		args = append(args, "evalsha", &scriptHash)
	}
	args = append(args, keys, cfg.Layout.Ledger(ops[0].shard))
	for _, op := range ops {
		for i := range op.keys {
			args = append(args, &op.keys[i])
		}
	}
	args = append(args, id.marker(), cfg.MaxTTL.Milliseconds(), cfg.Masters)
	for _, op := range ops {
		args = append(args, op.wireFor(bit))
	}
	return scriptCall{redis.NewStringSliceCmd(ctx, args...)}
}

// infoCall asks for one section of INFO.
type infoCall struct{ *redis.StringCmd }

// NoRetry leaves the timing of retries to the lane.
func (infoCall) NoRetry() bool { return true }

func newInfoCall(ctx context.Context, section string) infoCall {
	return infoCall{redis.NewStringCmd(ctx, "info", section)}
}
