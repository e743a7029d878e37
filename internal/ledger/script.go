package ledger

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"os"
	"strconv"
	"strings"
	"sync"
)

//go:embed lua/*.lua
var modules embed.FS

// Script is one of the two that a server runs. lua/batch.lua says how they are called.
type Script struct{ Source, Hash string }

var (
	lockScript   = sync.OnceValue(func() *Script { return assemble("lock") })
	upkeepScript = sync.OnceValue(func() *Script { return assemble("upkeep") })
)

// Script returns the one that runs the request.
func (r *Request) Script() *Script {
	if r.Verb.Upkeep() {
		return upkeepScript()
	}
	return lockScript()
}

// assemble builds the script that begins with a module.
//
// A line "--include name" stands for the module of that name, unless the script has it already.
// Modules share one scope, and each includes all that it uses. A name in braces after a dollar
// sign is one of constants, or else a field of the table in fields.go.
//
// Lua allows a scope 200 variables, and the lock script has about 170. If a script fails to compile for
// that, put a module's private names into a block, as posts.lua does.
func assemble(module string) *Script {
	var text strings.Builder
	include(&text, module, map[string]bool{})
	source := os.Expand(text.String(), fill)
	sum := sha1.Sum([]byte(source))
	return &Script{Source: source, Hash: hex.EncodeToString(sum[:])}
}

func include(text *strings.Builder, module string, included map[string]bool) {
	if included[module] {
		return
	}
	included[module] = true
	lua, err := modules.ReadFile("lua/" + module + ".lua")
	if err != nil {
		panic("ledger: no module " + module)
	}
	for line := range strings.Lines(string(lua)) {
		if name, found := strings.CutPrefix(line, "--include "); found {
			include(text, strings.TrimSpace(name), included)
		} else {
			text.WriteString(line)
		}
	}
}

// constants has, as Lua literals, what Go and the Lua share. Times are in milliseconds.
var constants = sync.OnceValue(func() map[string]string {
	all := map[string]string{
		"HandOffLife":    strconv.FormatInt(HandOffLife.Milliseconds(), 10),
		"ProofTime":      strconv.FormatInt(ProofTime.Milliseconds(), 10),
		"SweepEvery":     strconv.FormatInt(SweepEvery.Milliseconds(), 10),
		"StrangerFlag":   strconv.Itoa(strangerFlag),
		"BriefWaiters":   strconv.Itoa(BriefWaiters),
		"ExpiredReaders": strconv.Quote(ExpiredReaders),
		"ForeignLock":    strconv.Quote(ForeignLock),
		"VotingVerbs":    strconv.Quote(string([]Verb{VerbAcquire, acquireOne, acquireAll, VerbRenew, renewOne, VerbSwap})),
	}
	for name, verb := range verbNames {
		all["verb."+name] = strconv.Quote(string(verb))
		all["byte."+name] = strconv.Itoa(int(verb))
	}
	for name, letter := range resultNames {
		all["result."+name] = strconv.Quote(string(letter))
	}
	for name, reading := range readingNames {
		all["page."+name] = strconv.Quote(string(reading))
	}
	return all
})

func fill(name string) string {
	if literal, found := constants()[name]; found {
		return literal
	}
	return inLua(name)
}
