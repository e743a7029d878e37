package sim

import (
	"fmt"
	"slices"
	"time"
	"unicode"
)

// Script is one that a client is sending.
type Script struct {
	Client *Client
	Master *Master
	Server *Server
	Verbs  string // the letter of each request in it, as package ledger has them
}

// HearsAdmitted reports whether the script's client lists the master's server under any address,
// and for that long has had prompt answers from an admitted ledger there, and nothing else. It is
// for the function that Intercept is given.
func (s Script) HearsAdmitted(master *Master, span time.Duration) bool {
	server := master.server()
	if server.process == nil || !server.process.admitted() {
		return false
	}
	return slices.ContainsFunc(s.Client.links, func(l *Link) bool {
		_, stale := l.master.moveFor(s.Client)
		return l.master.server() == server && !stale && !l.cut && time.Since(l.troubled) > span
	})
}

// Fate is what befalls a script. The zero value lets it pass.
type Fate struct {
	LateRequest, LateReply time.Duration
	// Lost breaks the connection before the script has run.
	Lost bool
	// AfterRun is called when the script has run, and its reply is on the way.
	AfterRun func()
}

func (f Fate) String() string {
	if f.Lost {
		return "lost"
	}
	return fmt.Sprintf("%v late, and its reply %v", f.LateRequest, f.LateReply)
}

// Intercept has decide choose the fate of every script from now on. It is called under the
// world's mutex, and so is a Fate's AfterRun. So they must not wait, or use the world but to log.
func (w *World) Intercept(decide func(Script) Fate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.decide = decide
}

// sendCommands sends what the client has written to the server.
func (c *conn) sendCommands(commands []command) {
	fate := c.fateOf(commands)
	c.link.send(&c.up, fate.LateRequest+takeLateness(c.link.lateRequests, commands), func() {
		if fate.Lost {
			c.link.troubleUntil(time.Now())
			c.closeAtServer()
			return
		}
		c.lateReply = fate.LateReply
		c.serve(commands)
		if fate.AfterRun != nil {
			fate.AfterRun()
		}
	})
}

func (c *conn) fateOf(commands []command) Fate {
	if c.world.decide == nil || !slices.ContainsFunc(commands, command.callsLedger) {
		return Fate{}
	}
	// A pipeline may have a call of each script, and an admission must not hide behind an acquire.
	var verbs string
	for _, cmd := range commands {
		if cmd.callsLedger() {
			verbs += cmd.verbs()
		}
	}
	return c.world.decide(Script{Client: c.link.client, Master: c.link.master, Server: c.server, Verbs: verbs})
}

// callsLedger tells the ledger's scripts from a best-effort greeting, which has a key and no argument.
func (c command) callsLedger() bool {
	keys := len(c.scriptKeys())
	return keys > 0 && len(c) > 3+keys
}

// verbs returns the first letter of each request. The arguments before the requests are the
// server's identity and some numbers.
func (c command) verbs() string {
	var verbs []byte
	identity := 3 + len(c.scriptKeys())
	for _, argument := range c[identity+1:] {
		if argument != "" && unicode.IsLetter(rune(argument[0])) {
			verbs = append(verbs, argument[0])
		}
	}
	return string(verbs)
}
