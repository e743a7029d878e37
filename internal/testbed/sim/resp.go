package sim

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// command is a command's name and its arguments.
type command []string

func (c command) name() string { return strings.ToUpper(c[0]) }

// scriptKeys returns the keys of a script, and nothing for another command.
func (c command) scriptKeys() []string {
	if name := c.name(); name != "EVAL" && name != "EVALSHA" {
		return nil
	}
	return c[3 : 3+number(c[2])]
}

// reply is a value of RESP2: nil, a string, an int64, a status, a failure or a []reply.
type reply any

type (
	status  string
	failure string
)

// number reads an integer that go-redis or the Lua has written. Anything else is a
// fault that a real server would answer with an error, and that no test may miss.
func number(digits string) int {
	n, err := strconv.Atoi(digits)
	if err != nil {
		panic(err)
	}
	return n
}

// parseCommands returns the whole commands in what go-redis wrote, and the rest.
func parseCommands(data []byte) (commands []command, rest []byte) {
	for {
		next, after := parseCommand(data)
		if next == nil {
			return commands, data
		}
		commands, data = append(commands, next), after
	}
}

func parseCommand(data []byte) (parsed command, rest []byte) {
	count, data, whole := parseLength(data)
	if !whole {
		return nil, nil
	}
	for range count {
		size, body, whole := parseLength(data)
		if !whole || len(body) < size+len("\r\n") {
			return nil, nil
		}
		parsed, data = append(parsed, string(body[:size])), body[size+len("\r\n"):]
	}
	return parsed, data
}

// parseLength reads a line such as *3 or $12.
func parseLength(data []byte) (length int, rest []byte, whole bool) {
	line, rest, whole := bytes.Cut(data, []byte("\r\n"))
	if !whole {
		return 0, nil, false
	}
	return number(string(line[1:])), rest, true
}

func appendReply(out []byte, value reply) []byte {
	switch value := value.(type) {
	case string:
		return fmt.Appendf(out, "$%d\r\n%s\r\n", len(value), value)
	case int64:
		return fmt.Appendf(out, ":%d\r\n", value)
	case status:
		return fmt.Appendf(out, "+%s\r\n", value)
	case failure:
		return fmt.Appendf(out, "-%s\r\n", value)
	case []reply:
		out = fmt.Appendf(out, "*%d\r\n", len(value))
		for _, item := range value {
			out = appendReply(out, item)
		}
		return out
	default:
		return append(out, "$-1\r\n"...)
	}
}
