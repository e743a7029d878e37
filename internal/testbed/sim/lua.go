package sim

import (
	"strings"
	"sync"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// compiled has each script by its SHA-1, for all worlds: compiling one costs as
// much as running it a hundred times.
var compiled = struct {
	sync.Mutex
	scripts map[string]*lua.FunctionProto
}{scripts: map[string]*lua.FunctionProto{}}

// interpreter runs the scripts of all servers of a world, one at a time.
type interpreter struct {
	state   *lua.LState
	scripts map[string]*lua.LFunction // by SHA-1
	call    func(command) reply       // of the server whose script is running
}

func newInterpreter() *interpreter {
	state := lua.NewState(lua.Options{RegistrySize: 1 << 13})
	in := &interpreter{state: state, scripts: map[string]*lua.LFunction{}}
	state.SetGlobal("redis", state.SetFuncs(state.NewTable(), map[string]lua.LGFunction{
		"call":  func(*lua.LState) int { return in.redisCall(false) },
		"pcall": func(*lua.LState) int { return in.redisCall(true) },
		"acl_check_cmd": func(*lua.LState) int {
			state.Push(lua.LTrue)
			return 1
		},
	}))
	return in
}

func (in *interpreter) load(sha, source string) error {
	compiled.Lock()
	defer compiled.Unlock()
	if compiled.scripts[sha] == nil {
		chunk, err := parse.Parse(strings.NewReader(source), "script")
		if err != nil {
			return err
		}
		compiled.scripts[sha], err = lua.Compile(chunk, "script")
		if err != nil {
			return err
		}
	}
	in.scripts[sha] = in.state.NewFunctionFromProto(compiled.scripts[sha])
	return nil
}

func (in *interpreter) run(sha string, keys, args []string, call func(command) reply) (reply, error) {
	asReply := func(text string) reply { return text }
	in.call = call
	in.state.SetGlobal("KEYS", in.toLua(each(keys, asReply)))
	in.state.SetGlobal("ARGV", in.toLua(each(args, asReply)))
	if err := in.state.CallByParam(lua.P{Fn: in.scripts[sha], NRet: 1, Protect: true}); err != nil {
		return nil, err
	}
	defer in.state.Pop(1)
	return fromLua(in.state.Get(-1)), nil
}

func (in *interpreter) redisCall(protected bool) (results int) {
	cmd := make(command, in.state.GetTop())
	for i := range cmd {
		cmd[i] = in.state.CheckString(i + 1)
	}
	result := in.call(cmd)
	if message, failed := result.(failure); failed && !protected {
		in.state.RaiseError("%s", message)
	}
	in.state.Push(in.toLua(result))
	return 1
}

// toLua and fromLua convert as Redis does.
func (in *interpreter) toLua(value reply) lua.LValue {
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case int64:
		return lua.LNumber(value)
	case status:
		return in.tableWith("ok", string(value))
	case failure:
		return in.tableWith("err", string(value))
	case []reply:
		table := in.state.CreateTable(len(value), 0)
		for _, item := range value {
			table.Append(in.toLua(item))
		}
		return table
	default:
		return lua.LFalse
	}
}

func (in *interpreter) tableWith(field, value string) *lua.LTable {
	table := in.state.CreateTable(0, 1)
	table.RawSetString(field, lua.LString(value))
	return table
}

func fromLua(value lua.LValue) reply {
	switch value := value.(type) {
	case lua.LString:
		return string(value)
	case lua.LNumber:
		return int64(value)
	case *lua.LTable:
		if message, failed := value.RawGetString("err").(lua.LString); failed {
			return failure(message)
		}
		items := []reply{}
		for i := 1; value.RawGetInt(i) != lua.LNil; i++ {
			items = append(items, fromLua(value.RawGetInt(i)))
		}
		return items
	}
	if value == lua.LTrue {
		return int64(1)
	}
	return nil
}
