package server

import (
	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// scriptCall is one run of the ledger's script.
type scriptCall struct{ *redis.StringSliceCmd }

// NoRetry keeps go-redis from sending a pipeline with this in it again, even on a
// borrowed client. The lane has to know of every send that went unanswered.
func (scriptCall) NoRetry() bool { return true }

// newScriptCall encodes operations of one script on one shard; lua/batch.lua gives the form.
func (s *Shared) newScriptCall(id *safety.Identity, ops []*Op) scriptCall {
	keys := 1
	for _, op := range ops {
		keys += len(op.Keys)
	}
	// go-redis takes a *string as it takes a string, and that needs no allocation.
	args := make([]any, 0, 6+keys+len(ops))
	args = append(args, "evalsha", &ops[0].Script().Hash, keys, s.Layout.Ledger(ops[0].Shard))
	for _, op := range ops {
		for i := range op.Keys {
			args = append(args, &op.Keys[i])
		}
	}
	args = append(args, id.Marker(), s.MaxTTL.Milliseconds(), s.Roster.NoteFor(s.Index))
	for _, op := range ops {
		args = append(args, op.Wire(s.Index))
	}
	return scriptCall{redis.NewStringSliceCmd(s.Ctx, args...)}
}

// loadScripts returns the calls that give a server both scripts, the one for locking and the one for upkeep, by
// running each with no operation. A server that lacks one has mostly just started, and to find the other
// missing later would cost a holder another round trip.
func (s *Shared) loadScripts(id *safety.Identity, shard int) (calls []redis.Cmder) {
	for _, request := range []ledger.Request{{Verb: ledger.VerbAcquire}, {Verb: ledger.VerbProbe}} {
		load := redis.NewStringSliceCmd(s.Ctx, "eval", &request.Script().Source, 1, s.Layout.Ledger(shard),
			id.Marker(), s.MaxTTL.Milliseconds(), s.Roster.NoteFor(s.Index))
		calls = append(calls, scriptCall{load})
	}
	return calls
}

// orLoadFailure returns a script's error, or if that script is missing, why it could not be loaded.
func orLoadFailure(err error, loads []redis.Cmder) error {
	for _, load := range loads {
		if redis.HasErrorPrefix(err, "NOSCRIPT") && load.Err() != nil {
			return load.Err()
		}
	}
	return err
}
