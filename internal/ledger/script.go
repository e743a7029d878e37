package ledger

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// Script returns the Lua and its hash. lua/1-ledger.lua says how it is called.
var Script = sync.OnceValues(func() (source, hash *string) {
	var joined strings.Builder
	names, _ := fs.Glob(luaFiles, "lua/*.lua") // sorted; embedded files cannot fail
	for _, name := range names {
		text, _ := luaFiles.ReadFile(name)
		joined.Write(text)
	}
	filled := os.Expand(joined.String(), fill)
	sum := sha1.Sum([]byte(filled))
	return &filled, new(hex.EncodeToString(sum[:]))
})

// constants are those that Go and the Lua share. Times are in milliseconds.
var constants = map[string]int64{
	"HandOffLife": HandOffLife.Milliseconds(), "FarLives": FarLives, "ProofTime": ProofTime.Milliseconds(), "StrangerFlag": strangerFlag,
}

func fill(name string) string {
	if value, found := constants[name]; found {
		return strconv.FormatInt(value, 10)
	}
	return inLua(name)
}
