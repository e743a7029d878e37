package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

const goRedis = "github.com/redis/go-redis/v9"

// oldVersions are an application's own, of modules that package redlock does not link.
// None has a known hole, so there is no reason to raise them.
var oldVersions = map[string]string{
	"github.com/alicebob/miniredis/v2":            "v2.33.0",
	"github.com/jackc/pgx/v5":                     "v5.5.0",
	"github.com/spf13/cobra":                      "v1.8.0",
	"github.com/testcontainers/testcontainers-go": "v0.42.0",
	"go.opentelemetry.io/otel":                    "v1.45.0",
}

// versionsWithHoles are the last ones that Go's vulnerability database lists as affected.
// An application inherits our version of each module, so ours must be higher.
var versionsWithHoles = map[string]string{
	"github.com/klauspost/compress": "v1.20.1",
	"github.com/moby/go-archive":    "v0.2.1",
	"github.com/moby/sys/user":      "v0.4.0",
	"go.opentelemetry.io/otel/sdk":  "v1.44.0",
	"golang.org/x/crypto":           "v0.58.0",
	"golang.org/x/text":             "v0.40.0",
}

// neverMended are modules that have a known hole in every version.
var neverMended = []string{"github.com/containerd/containerd", "github.com/docker/docker"}

const program = `package main

import (
	"fmt"

	"` + module + `/redlock"
)

func main() { fmt.Println(redlock.DefaultMaxTTL) }
`

func TestGoGetRaisesOnlyVersionsWithAKnownHole(t *testing.T) {
	u := newUser(t)
	u.write("main.go", program)
	u.run("go", "mod", "init", "application")
	for _, versions := range []map[string]string{oldVersions, versionsWithHoles} {
		for path, version := range versions {
			// Go selects by the version alone, so an empty module saves the download.
			u.write(path+"/go.mod", "module "+path+"\ngo 1.21\n")
			u.run("go", "mod", "edit", "-require", path+"@"+version, "-replace", path+"@"+version+"=./"+path)
		}
	}

	u.run("go", "get", module+"/redlock@latest")
	selected := func(path string) string { return u.run("go", "list", "-m", "-f", "{{.Version}}", path) }
	require.Equal(t, tag, selected(module))
	for path, version := range oldVersions {
		assert.Equal(t, version, selected(path), path)
	}
	for path, version := range versionsWithHoles {
		assert.NotEqual(t, version, selected(path), path)
	}
	graph := u.run("go", "mod", "graph")
	for _, path := range neverMended {
		assert.NotContains(t, graph, " "+path+"@")
	}
	if !testing.Short() {
		assert.Equal(t, redlock.DefaultMaxTTL.String(), u.run("go", "run", "."))
	}
}

func TestGoInstall(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "GOBIN="+u.dir)
	const command = module + "/cmd/redlock@latest"
	if testing.Short() {
		// This resolves every import, and refuses a replace, but compiles nothing.
		u.run("go", "install", "-n", command)
		return
	}
	u.run("go", "install", command)
	assert.Contains(t, u.run(filepath.Join(u.dir, "redlock"), "version"), "redlock "+tag+" ")
}

func TestReadmeNamesTheOldestGoAndGoRedis(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	require.NoError(t, err)
	developer := &user{t: t, dir: root, env: []string{"GOWORK=off"}}
	oldestGo := developer.run("go", "list", "-m", "-f", "{{.GoVersion}}")
	oldestGoRedis := developer.run("go", "list", "-m", "-f", "{{.Version}}", goRedis)
	plain := func(version string) string { return strings.TrimSuffix(strings.TrimPrefix(version, "v"), ".0") }
	assert.Contains(t, string(readme), "Go "+plain(oldestGo)+" and go-redis "+plain(oldestGoRedis)+",")
}
