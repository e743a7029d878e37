//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// appUser is a user whose password a test can change without shutting out its own connections.
var appUser = testbed.WithUser("app", "old", "~*", "&*", "+@all")

// replace puts a new file in the place of another, as a secret store does.
func replace(t *testing.T, path, text string) {
	require.NoError(t, os.Rename(fileWith(t, text), path))
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// requireReturn closes the connections of appUser, and waits until it has logged in again.
func requireReturn(t *testing.T, server *redis.Client) {
	t.Helper()
	for range 2 { // the first may find a connection that logged in before the change
		eventually(t, func() bool {
			return server.ClientKillByFilter(t.Context(), "USER", "app").Val() > 0
		}, "the job has no connection")
	}
}

func changePassword(t *testing.T, server *redis.Client) {
	require.NoError(t, server.ACLSetUser(t.Context(), "app", "resetpass", ">new").Err())
}

// requireStillHeld ends a job, whose status is 75 instead if it has lost its lock.
func requireStillHeld(job *process) {
	job.t.Helper()
	job.signal(syscall.SIGTERM)
	_, stderr := job.exits(exitSignal + int(syscall.SIGTERM))
	assert.Empty(job.t, stderr)
}

func TestAPasswordFileIsReplacedDuringAJob(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 1, usualTTL, appUser).Masters[0]
	file := fileWith(t, "old\n")
	job := newCLI(t, "redis://app@"+m.Addr()).hold("--password-file", file, "job")

	// While it is being replaced, a file may be empty or missing for a moment.
	replace(t, file, "")
	requireReturn(t, m.Admin())
	require.NoError(t, os.Remove(file))
	requireReturn(t, m.Admin())

	replace(t, file, "\ufeffnew\r\n")
	changePassword(t, m.Admin())
	requireReturn(t, m.Admin())
	requireStillHeld(job)
}

func TestBothPasswordFilesOfASentinelGroupAreReplacedDuringAJob(t *testing.T) {
	t.Parallel()
	group := bedtest.SentinelGroup(t, 0, appUser)
	rig.Admit(t, "", usualTTL, group.Servers[0])
	for _, sentinel := range group.Sentinels {
		require.NoError(t, sentinel.Admin().ACLSetUser(t.Context(), "app", "on", ">old", "&*", "+@all").Err())
	}
	ofMaster, ofSentinels := fileWith(t, "old"), fileWith(t, "old")
	url := "redis+sentinel://app@" + group.Sentinels[0].Front.Addr() + "?username=app&master_name=" + testbed.SentinelMasterName
	job := newCLI(t, url).hold("--password-file", ofMaster, "--sentinel-password-file", ofSentinels, "job")

	replace(t, ofSentinels, "new")
	changePassword(t, group.Sentinels[0].Admin())
	requireReturn(t, group.Sentinels[0].Admin())
	replace(t, ofSentinels, "old") // the other Sentinels still have it
	replace(t, ofMaster, "new")
	changePassword(t, group.Servers[0].Admin())
	requireReturn(t, group.Servers[0].Admin())
	requireStillHeld(job)
}

func TestThePasswordFileOfAClusterIsReplacedDuringAJob(t *testing.T) {
	t.Parallel()
	const prefix = "{locks}:"
	node := bedtest.Cluster(t, 1, 0, appUser).Nodes[0]
	require.NoError(t, fresh.SkipQuarantine(t.Context(), node.Admin(), ledger.Layout{Prefix: prefix, Cluster: true}, usualTTL))
	file := fileWith(t, "old")
	job := newCLI(t, "redis+cluster://app@"+node.Front.Addr()).hold("--prefix", prefix, "--password-file", file, "job")

	replace(t, file, "new")
	changePassword(t, node.Admin())
	requireReturn(t, node.Admin())
	requireStillHeld(job)
}

func TestAClientCertificateIsReplacedDuringAJob(t *testing.T) {
	t.Parallel()
	ca, nextCA := bedtest.CA(t), bedtest.CA(t)
	m := rig.New(t, 1, usualTTL, appUser, testbed.WithMutualTLS(ca, byIP)).Masters[0]
	own, next := bedtest.Issue(t, ca), bedtest.Issue(t, nextCA)
	job := newCLI(t, "rediss://app:old@"+m.TLSAddr()).hold("--cacert", ca.CertFile, "--cert", own.CertFile, "--key", own.KeyFile, "job")
	// Each call also makes the server forget its TLS sessions, so that the client must show a certificate.
	trust := func(ca *testbed.CA) {
		require.NoError(t, m.Admin().ConfigSet(t.Context(), "tls-ca-cert-file", fileWith(t, textOf(t, ca.CertFile))).Err())
	}

	// Until the key has followed, the two files do not match.
	replace(t, own.CertFile, textOf(t, next.CertFile))
	trust(ca)
	requireReturn(t, m.Admin())

	replace(t, own.KeyFile, textOf(t, next.KeyFile))
	trust(nextCA)
	requireReturn(t, m.Admin())
	requireStillHeld(job)
}

func TestAPasswordFromAPipeIsReadOnce(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 1, usualTTL, appUser).Masters[0]
	// To open this pipe again would block, as it has no second writer.
	const script = `mkfifo "$1"; echo old > "$1" & exec redlock run -n --password-file "$1" job true`
	cmd := exec.CommandContext(rig.Context(t), "sh", "-c", script, "sh", filepath.Join(t.TempDir(), "pipe"))
	newCLI(t, "redis://app@"+m.Addr()).launch(cmd).exits(0)
}
