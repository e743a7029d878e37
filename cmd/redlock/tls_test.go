//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// A test's servers have these two names, and a certificate may have either.
const byIP, byName = "127.0.0.1", "localhost"

func named(addrs ...string) string {
	return strings.ReplaceAll(strings.Join(addrs, ","), byIP, byName)
}

// certified returns a cli that trusts the CA, and has a certificate of it.
func certified(t *testing.T, ca *testbed.CA) cli {
	own := bedtest.Issue(t, ca)
	return newCLI(t).with("REDLOCK_CACERT="+ca.CertFile, "REDLOCK_CERT="+own.CertFile, "REDLOCK_KEY="+own.KeyFile)
}

func (c cli) at(masters string) cli { return c.with(mastersVar + "=" + masters) }

// refused requires that a run with no limit to its wait ends, and that it and doctor name the cause.
func (c cli) refused(check, cause string) {
	c.t.Helper()
	_, stderr := c.exits(64, "run", "job", "true")
	assert.Regexp(c.t, "^redlock: .*"+cause+".*\n$", stderr)
	assert.NotContains(c.t, stderr, "hunter")
	found := decode[doctorReport](c, 69, "doctor").Masters[0].Findings[0]
	assert.Equal(c.t, check, found.Check)
	assert.Regexp(c.t, cause, found.Problem)
	assert.NotEmpty(c.t, found.Mend)
}

func TestTLSWithAPlainMaster(t *testing.T) {
	t.Parallel()
	ca, other := bedtest.CA(t), bedtest.CA(t)
	m := rig.New(t, 1, usualTTL, testbed.WithMutualTLS(ca, byIP)).Masters[0]
	url, own, foreign := "valkeys://"+m.TLSAddr(), bedtest.Issue(t, ca), bedtest.Issue(t, other)
	c := certified(t, ca).at(url)
	c.exits(0, "run", "job", "true")
	c.with("REDLOCK_CACERT="+other.CertFile, "REDLOCK_CERT=", "REDLOCK_KEY=").
		exits(0, "doctor", "--cacert", ca.CertFile, "--cert", own.CertFile, "--key", own.KeyFile)
	c.with("REDLOCK_CACERT=").at(url+"?skip_verify=true").exits(0, "run", "job", "true")

	c.with("REDLOCK_CACERT=").refused("tls", "not trusted.*--cacert")
	c.with("REDLOCK_CACERT="+other.CertFile, bestEffortVar+"=1").refused("tls", "unknown authority.*--cacert")
	c.with("REDLOCK_CERT=", "REDLOCK_KEY=").refused("tls", "refuses this client.*--cert and --key")
	c.with("REDLOCK_CERT="+foreign.CertFile, "REDLOCK_KEY="+foreign.KeyFile).refused("tls", "refuses this client.*--cert and --key")
	c.at(named(url)).refused("tls", "another host")
	stdout, _ := newCLI(t, m.TLSAddr()).exits(69, "doctor")
	assert.Contains(t, stdout, "use rediss://")

	expired, err := ca.IssueExpired(byIP)
	require.NoError(t, err)
	require.NoError(t, m.Present(t.Context(), expired))
	c.refused("tls", "expired")
}

func TestTLSAndPasswordsWithSentinel(t *testing.T) {
	t.Parallel()
	const ofMaster, ofSentinels = "hunter+2", "hunter-3"
	ca := bedtest.CA(t)
	group := bedtest.SentinelGroup(t, 0, testbed.WithMutualTLS(ca, byIP), testbed.WithPassword(ofMaster),
		testbed.ForSentinels(testbed.WithMutualTLS(ca, byName), testbed.WithPassword(ofSentinels)))
	rig.Admit(t, "", usualTTL, group.Servers[0])
	addrs := testbed.FrontAddrs(group.Sentinels)
	rest := named(addrs...) + "?master_name=" + testbed.SentinelMasterName
	const scheme, ownHosts = "valkeys+sentinel://", "&tls_verify_node_host=true"

	c := certified(t, ca)
	filed := c.with("REDLOCK_PASSWORD_FILE="+fileWith(t, ofMaster+"\n"), "REDLOCK_SENTINEL_PASSWORD_FILE="+fileWith(t, ofSentinels+"\n"))
	filed.at(scheme+rest+ownHosts).exits(0, "run", "job", "true")
	filed.at(scheme+rest).refused("tls", "another host.*tls_verify_node_host=true")
	// The other two are discovered by IP address, which their certificates do not name.
	filed.at(scheme+named(addrs[0])+"?master_name="+testbed.SentinelMasterName+ownHosts).refused("tls", "Sentinel .*another host")

	require.NoError(t, group.Servers[0].Present(t.Context(), bedtest.Issue(t, ca, byName)))
	filed.at(scheme+rest).exits(0, "run", "job", "true")
	filed.at(scheme+rest+ownHosts).refused("tls", "another host")
	filed.at(scheme+addrs[0]+"?master_name="+testbed.SentinelMasterName).exits(0, "run", "--sni", byName, "job", "true")

	url := "rediss+sentinel://:" + ofSentinels + "@" + rest
	c.at(url+"&password=hunter%2B2").exits(0, "run", "job", "true")
	c.at(url+"&password="+ofMaster).refused("acl", `WRONGPASS.*\+ is written as %2B`)
	c.at(url).refused("acl", "NOAUTH.*%3B")
	_, stderr := c.at(url+"&password=hunter;2").exits(exitUsage, "run", "job", "true")
	assert.Regexp(t, "its query has a ;.*percent-encode", stderr)
	assert.NotContains(t, stderr, "hunter")
	c.at(scheme+":"+ofMaster+"@"+rest).refused("acl", "Sentinel .*WRONGPASS.*before the URL's @ are the Sentinels'")
}

func TestTLSWithACluster(t *testing.T) {
	t.Parallel()
	const prefix, ownHosts = "{locks}:", "?tls_verify_node_host=true"
	ca := bedtest.CA(t)
	nodes := bedtest.Cluster(t, 3, 0, testbed.WithMutualTLS(ca, byIP), testbed.WithPassword("hunter2")).Nodes
	for _, node := range nodes {
		require.NoError(t, fresh.SkipQuarantine(t.Context(), node.Admin(), ledger.Layout{Prefix: prefix, Cluster: true}, usualTTL))
	}
	url := "valkeys+cluster://" + nodes[0].Front.Addr()
	c := certified(t, ca).with(prefixVar+"="+prefix, "REDLOCK_PASSWORD_FILE="+fileWith(t, "hunter2")).at(url)
	c.exits(0, "run", "job", "true")
	c.at(named(url)).exits(0, "run", "--sni", byIP, "job", "true")
	c.with("REDLOCK_CACERT=").refused("tls", "not trusted.*--cacert")
	c.with("REDLOCK_CERT=", "REDLOCK_KEY=").refused("tls", "refuses this client.*--cert and --key")
	c.with("REDLOCK_PASSWORD_FILE=").refused("acl", "NOAUTH.*follows a colon")

	require.NoError(t, nodes[0].Present(t.Context(), bedtest.Issue(t, ca, byName, byIP)))
	c.at(named(url)).refused("tls", "another host.*tls_verify_node_host=true")
	c.at(named(url)+ownHosts).exits(0, "run", "job", "true")
}

func TestCertificatesNeverMeetPlainText(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t, testbed.WithUnixSocket())
	c := certified(t, bedtest.CA(t)).with(bestEffortVar + "=1")
	connections := func() string {
		n, err := testbed.Info(t.Context(), m, "stats", "total_connections_received")
		require.NoError(t, err)
		return n
	}
	before := connections()
	for _, masters := range []string{
		m.Addr(), "valkey://" + m.Addr(), "unix://" + m.SocketPath(), "redis+cluster://" + m.Addr(),
		"redis+sentinel://" + m.Addr() + "?master_name=m", "rediss://" + m.Addr() + " unix://" + m.SocketPath(),
	} {
		for _, c := range []cli{c.with("REDLOCK_CACERT="), c.with("REDLOCK_CERT=", "REDLOCK_KEY=")} {
			_, stderr := c.at(masters).exits(64, "run", "-n", "job", "true")
			assert.Contains(t, stderr, "plain text", masters)
		}
	}
	_, stderr := newCLI(t, m.Addr()).exits(64, "doctor", "--cacert", "")
	assert.Contains(t, stderr, "--cacert must name a file")
	_, stderr = c.at("rediss://"+m.Addr()+"?skip_verify=true").exits(64, "doctor")
	assert.Contains(t, stderr, "skip_verify would ignore")
	assert.Equal(t, before, connections())
}

func TestBadCertificateFilesNameTheirCause(t *testing.T) {
	t.Parallel()
	ca := bedtest.CA(t)
	c, other := certified(t, ca).at("rediss://"+bedtest.Master(t).Addr()), bedtest.Issue(t, ca)
	secret, err := os.ReadFile(other.KeyFile)
	require.NoError(t, err)
	for setting, want := range map[string]string{
		"REDLOCK_CACERT=" + other.KeyFile: "REDLOCK_CACERT: the file has no certificate",
		"REDLOCK_CACERT=" + t.TempDir():   "is a directory",
		"REDLOCK_KEY=":                    "REDLOCK_CERT and --key go together",
		"REDLOCK_KEY=" + other.KeyFile:    "does not match",
		"REDLOCK_KEY=" + string(secret):   "REDLOCK_KEY must name a file",
	} {
		_, stderr := c.with(setting).exits(64, "doctor")
		assert.Contains(t, stderr, want)
		assert.NotContains(t, stderr, "BEGIN")
	}
}

func TestACertificateThatNamesAnotherHost(t *testing.T) {
	t.Parallel()
	const certifiedHost = "redis.example" // it is never dialled
	ca := bedtest.CA(t)
	m := rig.New(t, 1, usualTTL, testbed.WithMutualTLS(ca, certifiedHost)).Masters[0]
	c := certified(t, ca).at("rediss://" + m.TLSAddr())
	c.refused("tls", "another host.*--sni")
	c.exits(0, "run", "--sni", certifiedHost, "job", "true")
	c.with(sniVar+"=Redis.Example.").exits(0, "run", "job", "true")

	c.with(sniVar+"=other.example").refused("tls", "valid for redis.example, not other.example")
	c.with(sniVar+"="+certifiedHost, "REDLOCK_CACERT=").refused("tls", "not trusted")
	_, stderr := newCLI(t, m.Addr()).exits(64, "doctor", "--sni", certifiedHost)
	assert.Contains(t, stderr, "plain text")
	for _, noHost := range []string{"", certifiedHost + ":6379", "rediss://:hunter2@" + certifiedHost, "a.example,b.example", "a.example # ours"} {
		_, stderr := c.exits(64, "doctor", "--sni", noHost)
		assert.Contains(t, stderr, "--sni must be one host name")
		assert.NotContains(t, stderr, "hunter")
	}
}

func TestAURLWhoseSchemeDoesNotFitThePort(t *testing.T) {
	t.Parallel()
	m := bedtest.Master(t, testbed.WithTLS())
	runs := map[*process]string{}
	for _, form := range []string{"%s://%s", "%s+cluster://%s", "%s+sentinel://%s?master_name=m"} {
		for _, mode := range []string{"--best-effort=false", "--best-effort"} {
			runs[newCLI(t, fmt.Sprintf(form, "redis", m.TLSAddr())).start("run", "-n", mode, "job", "true")] = "use rediss://"
			runs[newCLI(t, fmt.Sprintf(form, "rediss", m.Addr())).start("run", "-n", mode, "job", "true")] = "redis://"
		}
	}
	for _, command := range []string{"ready", "init"} {
		runs[newCLI(t, "redis://"+m.TLSAddr()).start(command, "-w", "0")] = "use rediss://"
		runs[newCLI(t, "rediss://"+m.Addr()).start(command, "-w", "0")] = "redis://"
	}
	stdout, _ := newCLI(t, "rediss://"+m.Addr()).exits(69, "doctor")
	assert.Contains(t, stdout, "redis://")
	for run, advice := range runs {
		_ = run.cmd.Wait()
		assert.Contains(t, run.stderr.String(), advice, run.cmd.Env[len(run.cmd.Env)-1])
	}
}
