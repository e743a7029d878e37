//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// fileWith returns the path of a new file that may be executed.
func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

func TestAPasswordFromAFile(t *testing.T) {
	t.Parallel()
	const password = "hunter 2+%41/@"
	m := rig.New(t, 1, usualTTL, testbed.WithPassword(password), testbed.WithUser("ann", "hunter3", "~*", "&*", "+@all")).Masters[0]
	c := newCLI(t, m.Addr())
	for _, text := range []string{password, password + "\n", "\ufeff " + password + " \r\n\r\n"} {
		stdout, stderr := c.exits(0, "run", "--password-file", fileWith(t, text), "job", "env")
		assert.NotContains(t, stdout+stderr, "hunter")
		assert.NotContains(t, stdout, "PASSWORD")
	}
	anns := c.with("REDLOCK_PASSWORD_FILE= " + fileWith(t, "hunter3") + " ")
	anns.at("valkey://ann@"+m.Addr()).exits(0, "run", "job", "true")
	anns.refused("acl", "WRONGPASS.*beside the URL")
	c.at("redis://ann:hunter3@"+m.Addr()).exits(0, "run", "--password-file", fileWith(t, password), "job", "true")
	c.at("redis://hunter3@"+m.Addr()).refused("acl", "NOAUTH.*follows a colon")

	for path, want := range map[string]string{
		"hunter2": "no such file", "/dev/zero": "too large", fileWith(t, " \n"): "empty", fileWith(t, "ann\nhunter3\n"): "one line",
	} {
		_, stderr := c.exits(64, "doctor", "--password-file", path)
		assert.Regexp(t, "--password-file.*"+want, stderr)
		assert.NotContains(t, stderr, "hunter")
	}
}

func TestRoundTimeout(t *testing.T) {
	t.Parallel()
	link := bedtest.Proxy(t, rig.New(t, 1, usualTTL).Addrs()[0])
	link.Delay(50 * time.Millisecond)
	c := newCLI(t, link.Addr()).with(roundTimeoutVar + "= 10MS ")
	stdout, _ := c.exits(69, "doctor")
	assert.Contains(t, stdout, "raise --round-timeout")
	c.exits(0, "run", "-n", "--round-timeout", "5", "job", "true")
}

// scriptlessProxy passes INFO on to a server, and answers scripts by itself.
func scriptlessProxy(t *testing.T, answer func(*server.Peer)) string {
	behind := bedtest.Master(t).Admin()
	proxy, err := server.NewServer("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	require.NoError(t, proxy.Register("INFO", func(peer *server.Peer, _ string, args []string) {
		peer.WriteBulk(behind.Info(t.Context(), args...).Val())
	}))
	for _, command := range []string{"EVAL", "EVALSHA"} {
		require.NoError(t, proxy.Register(command, func(peer *server.Peer, _ string, _ []string) { answer(peer) }))
	}
	return proxy.Addr().String()
}

func TestAServerThatRunsNoScriptIsRefused(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{
		bedtest.Master(t, testbed.WithArgs("--rename-command", "EVAL", "")).Addr(),
		scriptlessProxy(t, func(peer *server.Peer) { peer.WriteError("ERR This instance has Lua scripting support disabled") }),
	} {
		for _, mode := range []string{"off", "on"} {
			newCLI(t, addr).with(bestEffortVar+"="+mode).refused("scripts", "allow EVAL and EVALSHA")
		}
	}
	// These may pass, as when a proxy's server is down, so they are waited out.
	for _, answer := range []func(*server.Peer){
		(*server.Peer).Close,
		func(peer *server.Peer) { peer.WriteError("NOSCRIPT No matching script") },
		func(peer *server.Peer) { peer.WriteError("ERR no") },
	} {
		stdout, _ := newCLI(t, scriptlessProxy(t, answer)).exits(69, "doctor")
		assert.Regexp(t, "mend .*proxy.*EVAL and EVALSHA on", stdout)
		assert.NotContains(t, stdout, "see that the server is running")
	}
}

func TestEveryErrorIsOneLine(t *testing.T) {
	t.Parallel()
	dead := bedtest.Masters(t, 2)
	require.NoError(t, dead[0].Kill())
	require.NoError(t, dead[1].Kill())
	c := newCLI(t, testbed.Addrs(dead)...)
	for p, want := range map[*process]string{
		c.start("init", "-w", "0"):                          "refused; .*refused",
		c.start("stats"):                                    "Did you mean this\\? status",
		c.start("run", "--a\nb"):                            "unknown flag",
		c.at("").start("doctor"):                            "no masters",
		c.with(maxTTLVar+"=x", lagVar+"=y").start("doctor"): maxTTLVar + ": give seconds",
		c.with(roundTimeoutVar + "=0").start("doctor"):      "round timeout is 0s",
		c.with(bestEffortVar + "=maybe").start("doctor"):    bestEffortVar + ": give true or false",
		c.start("status", "Valkey://:pw@"+dead[0].Addr()):   "in quotes",
	} {
		_ = p.cmd.Wait()
		assert.Regexp(t, "^redlock: .*"+want+".*\n$", p.stderr.String())
	}
}

func TestAURLThatIsSharedWithOtherClients(t *testing.T) {
	t.Parallel()
	url := "redis://default:hunter2@" + rig.New(t, 1, usualTTL, testbed.WithPassword("hunter2")).Addrs()[0]
	newCLI(t, url+"?family=0").exits(0, "run", "job", "true")
	_, stderr := newCLI(t, url+"/0?family=0&decode_responses=True").exits(64, "run", "job", "true")
	assert.Contains(t, stderr, `"decode_responses"`)
	assert.NotContains(t, stderr, "hunter")
}
