package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/quorate/quorate"
	root   = "../../.."
	tag    = "v0.99.0"
)

// A user runs commands in a directory of their own, and finds the work tree at the
// module's git URL, under the tag.
type user struct {
	t   *testing.T
	dir string
	env []string
}

func newUser(t *testing.T) *user {
	developer := &user{t: t, dir: root}
	developer.run("go", "mod", "download") // a build leaves out what it does not link
	downloads := filepath.Join(developer.run("go", "env", "GOMODCACHE"), "cache", "download")

	repository := t.TempDir()
	u := &user{t: t, dir: t.TempDir(), env: []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GONOPROXY=" + module, "GOPROXY=file://" + downloads, "GOSUMDB=off", "GOWORK=off",
		// The tag must stay out of the real module cache. With -trimpath, the build cache knows each copy.
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath",
	}}
	workTree, err := filepath.Abs(root)
	require.NoError(t, err)
	git := func(args ...string) {
		u.run("git", append([]string{"--git-dir", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"}, args...)...)
	}
	git("init", "--bare")
	git("--work-tree", workTree, "add", "--all")
	git("--work-tree", workTree, "commit", "--message", "The work tree")
	git("tag", tag)
	return u
}

// run returns the output of a command that must succeed.
func (u *user) run(program string, args ...string) string {
	u.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(u.t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = u.dir, append(os.Environ(), u.env...), &stderr
	stdout, err := cmd.Output()
	require.NoError(u.t, err, "%s\n%s", cmd, &stderr)
	return strings.TrimSpace(string(stdout))
}

func (u *user) write(name, text string) {
	u.t.Helper()
	path := filepath.Join(u.dir, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(u.t, os.WriteFile(path, []byte(text), 0o600))
}
