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
var oldVersions = map[string]string{
	"github.com/alicebob/miniredis/v2":            "v2.33.0",
	"github.com/jackc/pgx/v5":                     "v5.5.0",
	"github.com/spf13/cobra":                      "v1.8.0",
	"github.com/testcontainers/testcontainers-go": "v0.33.0",
	"go.opentelemetry.io/otel":                    "v1.24.0",
	"go.opentelemetry.io/otel/sdk":                "v1.24.0",
}

const program = `package main

import (
	"fmt"

	"` + module + `/redlock"
)

func main() { fmt.Println(redlock.DefaultMaxTTL) }
`

func TestGoGetKeepsAnApplicationsOldVersions(t *testing.T) {
	u := newUser(t)
	u.write("main.go", program)
	u.run("go", "mod", "init", "application")
	for path, version := range oldVersions {
		// Go selects by the version alone, so an empty module saves the download.
		u.write(path+"/go.mod", "module "+path+"\ngo 1.21\n")
		u.run("go", "mod", "edit", "-require", path+"@"+version, "-replace", path+"@"+version+"=./"+path)
	}

	u.run("go", "get", module+"/redlock@latest")
	selected := func(path string) string { return u.run("go", "list", "-m", "-f", "{{.Version}}", path) }
	require.Equal(t, tag, selected(module))
	for path, version := range oldVersions {
		assert.Equal(t, version, selected(path), path)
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
