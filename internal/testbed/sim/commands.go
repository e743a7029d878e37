package sim

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// execute runs a command that came over the connection.
func (c *conn) execute(cmd command) reply {
	c.server.record(cmd)
	switch cmd.name() {
	case "EVAL":
		sha := fmt.Sprintf("%x", sha1.Sum([]byte(cmd[1])))
		if err := c.world.lua.load(sha, cmd[1]); err != nil {
			return c.failTest("the script does not compile: %v", err)
		}
		c.process.scripts[sha] = true
		return c.runScript(sha, cmd)
	case "EVALSHA":
		if !c.process.scripts[cmd[1]] {
			return failure("NOSCRIPT No matching script. Please use EVAL.")
		}
		return c.runScript(cmd[1], cmd)
	case "SUBSCRIBE":
		c.channels = append(c.channels, cmd[1])
		return []reply{"subscribe", cmd[1], int64(len(c.channels))}
	case "WAIT":
		return c.startWait(number(cmd[1]), number(cmd[2]))
	case "PING":
		if len(c.channels) > 0 {
			return []reply{"pong", ""}
		}
		return status("PONG")
	default:
		return c.call(cmd)
	}
}

func (c *conn) runScript(sha string, cmd command) reply {
	keys := cmd.scriptKeys()
	if !c.process.admitted() {
		c.link.troubleUntil(time.Now())
	}
	result, err := c.world.lua.run(sha, keys, cmd[3+len(keys):], func(inner command) reply {
		c.server.record(inner)
		return c.call(inner)
	})
	if err != nil && strings.Contains(err.Error(), string(readOnly)) {
		return readOnly
	}
	if err != nil {
		return c.failTest("the script failed: %v", err)
	}
	c.link.noteScript(keys)
	return result
}

// call runs a command that a script may use too.
func (c *conn) call(cmd command) reply {
	now := c.server.clock.now()
	switch cmd.name() {
	case "TIME":
		return []reply{strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond() / int(time.Microsecond))}
	case "INFO":
		return c.process.info(cmd[1:])
	case "HSCAN":
		if size := c.world.config.PageSize; size > 0 {
			cmd = append(slices.Clone(cmd[:len(cmd)-1]), strconv.Itoa(size))
		}
	case "PUBLISH":
		return c.process.publish(cmd[1], cmd[2])
	case "PUBSUB": // NUMSUB, of one channel
		return []reply{cmd[2], c.process.subscribers(cmd[2])}
	}
	var result reply
	var known bool
	switch {
	case !slices.Contains(writes, cmd.name()):
		result, known = c.process.data.execute(cmd, now)
	case c.process.isReplica():
		return readOnly
	default:
		result, known = c.process.write(cmd)
		c.written = c.process.offset
	}
	if !known {
		return c.failTest("the simulator lacks the command %q", cmd)
	}
	return result
}

// failTest is for errors that the client would take for one more fault, and outlive.
func (c *conn) failTest(format string, args ...any) reply {
	c.world.t.Errorf(format, args...)
	return failure("ERR the simulation has failed")
}

func (p *process) publish(channel, message string) (receivers int64) {
	for _, conn := range p.conns {
		if slices.Contains(conn.channels, channel) {
			sent := message
			if alter := conn.link.alterMessage; alter != nil {
				sent = alter(message)
			}
			conn.sendToClient(appendReply(nil, []reply{"message", channel, sent}), conn.link.lateMessages)
			receivers++
		}
	}
	return receivers
}

func (p *process) subscribers(channel string) (n int64) {
	for _, conn := range p.conns {
		if slices.Contains(conn.channels, channel) {
			n++
		}
	}
	return n
}
