package ledger

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// redisGlobals are those that the scripts may read. Redis lets them write none.
var redisGlobals = []string{"ARGV", "KEYS", "error", "ipairs", "math", "pairs", "pcall", "redis", "string", "table", "tonumber", "type", "unpack"}

// globalsOf returns the globals that a function, or any inside it, reads or writes.
func globalsOf(f *lua.FunctionProto) (names []string) {
	const opcodeShift, constantMask = 26, 1<<18 - 1
	for _, instruction := range f.Code {
		switch int(instruction >> opcodeShift) {
		case lua.OP_GETGLOBAL:
			names = append(names, f.Constants[instruction&constantMask].String())
		case lua.OP_SETGLOBAL:
			names = append(names, "a write to "+f.Constants[instruction&constantMask].String())
		}
	}
	for _, inner := range f.FunctionPrototypes {
		names = append(names, globalsOf(inner)...)
	}
	return names
}

// What a module uses without including it compiles as a global.
func TestEachModuleIncludesWhatItUses(t *testing.T) {
	t.Parallel()
	files, err := fs.Glob(modules, "lua/*.lua")
	require.NoError(t, err)
	used := map[string]bool{}
	include(&strings.Builder{}, "lock", used)
	include(&strings.Builder{}, "upkeep", used)
	require.Len(t, used, len(files), "each module is part of a script")
	for _, file := range files {
		module := strings.TrimSuffix(path.Base(file), ".lua")
		chunk, err := parse.Parse(strings.NewReader(assemble(module).Source), module)
		require.NoError(t, err)
		compiled, err := lua.Compile(chunk, module)
		require.NoError(t, err)
		globals := globalsOf(compiled)
		require.Contains(t, globals, "redis")
		require.Empty(t, slices.DeleteFunc(globals, func(name string) bool { return slices.Contains(redisGlobals, name) }), module)
	}
}

// Its Lua is another, which differs in small ways. Both scripts must give the results, and leave
// the ledger, that they do on Redis.
func TestScriptsRunOnMiniredisAsOnRedis(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	require.NoError(t, b.dbs[1].Close())
	b.dbs[1] = redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	s := orderRun{b.newRun(t, 1)}
	for _, script := range []*Script{lockScript(), upkeepScript()} {
		for _, db := range s.dbs {
			s.hashes[script] = db.ScriptLoad(t.Context(), virtualTime+script.Source).Val()
		}
	}
	both := func(ops ...Request) {
		require.Equal(t, s.send(0, withShortcuts, ops...), s.send(1, withShortcuts, ops...))
		require.Equal(t, s.snapshot(0), s.snapshot(1))
	}

	s.kinds, s.crowded = []Kind{Exclusive, Exclusive, Shared, Permit}, true
	for range 60 {
		s.model.advance(s.ticks(3))
		var ops []Request
		for range 1 + s.IntN(8) {
			op, _ := s.randomOp()
			ops = append(ops, op)
		}
		both(ops...)
		both(Inspect(&Layout{}, modelKeys[s.IntN(len(modelKeys))], []Reading{Exact, Walked, Brief}[s.IntN(3)]))
	}
	s.model.advance(2 * modelMaxTTL)
	both(Probe(0), Sweep(0, true))
}
