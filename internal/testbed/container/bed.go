// Package container runs testbed nodes as Docker containers.
package container

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"

	"github.com/quorate/quorate/internal/testbed"
)

const (
	bedLabel = "quorate.testbed.bed"
	runLabel = "quorate.testbed.run"
	// runEnv names the run of scripts/test, which sweeps by runLabel when it exits.
	runEnv = "QUORATE_TEST_RUN"
	// patience bounds each operation on the engine.
	patience = 2 * time.Minute
)

//go:embed sweep.sh
var sweepScript string

// A Bed is one test's containers, and the private network between them.
type Bed struct {
	t       testing.TB
	name    string
	images  images
	engine  *testcontainers.DockerClient
	network func() error // creates it on first use
}

var findEngine = sync.OnceValue(func() error {
	if _, err := docker("version"); err != nil {
		return err
	}
	// The reaper is an image to pull, which is not always possible; see startJanitor.
	return os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
})

// Require returns a Bed that is removed when the test ends. Without a Docker
// engine it skips the test, or fails it if CI is set.
func Require(t testing.TB) *Bed {
	t.Helper()
	if err := findEngine(); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("CI must run the container tests, but there is no Docker engine: %v", err)
		}
		t.Skipf("this container test did not run, as there is no Docker engine: %v", err)
	}
	b := &Bed{t: t, name: "quorate-" + randomName()}
	var err error
	b.images, err = buildImages()
	b.must(err)
	b.engine, err = testcontainers.NewDockerClientWithOpts(t.Context())
	b.must(err)
	b.cleanUp(b.engine.Close)
	sweep, err := startJanitor(bedLabel + "=" + b.name)
	b.must(err)
	b.cleanUp(sweep)
	b.network = sync.OnceValue(func() error {
		return bounded(func(ctx context.Context) error {
			_, err := b.engine.NetworkCreate(ctx, b.name, client.NetworkCreateOptions{Labels: b.Labels()})
			return err
		})
	})
	return b
}

// Masters starts n servers from the master's image, with extra server arguments.
func (b *Bed) Masters(n int, args ...string) []*Node {
	b.t.Helper()
	b.must(b.network())
	nodes, err := testbed.StartAll(n, func() (*Node, error) { return b.start(args) })
	b.must(err)
	b.cleanUp(func() error { return testbed.CloseAll(nodes) })
	return nodes
}

// Name is unique to the bed, and valid as a Docker or Compose name.
func (b *Bed) Name() string { return b.name }

// BaseImage is the Redis image that the master's image was built on.
func (b *Bed) BaseImage() string { return b.images.base }

// Labels marks a container or network for removal with the bed.
func (b *Bed) Labels() map[string]string {
	return map[string]string{bedLabel: b.name, runLabel: os.Getenv(runEnv)}
}

func (b *Bed) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("container testbed: %v", err)
	}
}

func (b *Bed) cleanUp(remove func() error) {
	b.t.Cleanup(func() {
		if err := remove(); err != nil {
			b.t.Errorf("container testbed clean-up: %v", err)
		}
	})
}

// startJanitor starts a shell that removes all with the label once its input
// closes: when sweep is called, or when this process dies in any way.
func startJanitor(label string) (sweep func() error, err error) {
	cmd := exec.Command("sh", "-c", "trap '' INT TERM HUP QUIT PIPE; read -r _\n"+sweepScript, "sweep", label)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.SysProcAttr = &stderr, ownGroup
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error {
		if err := errors.Join(input.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("sweep %s: %w: %s", label, err, &stderr)
		}
		return nil
	}, cmd.Start()
}

func bounded(operation func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return operation(ctx)
}

// docker runs the Docker command line, and returns its output.
func docker(args ...string) (string, error) {
	var output []byte
	err := bounded(func(ctx context.Context) (err error) {
		output, err = exec.CommandContext(ctx, "docker", args...).CombinedOutput()
		return err
	})
	if err != nil {
		return "", fmt.Errorf("docker %s: %w: %s", args[0], err, bytes.TrimSpace(output))
	}
	return string(bytes.TrimSpace(output)), nil
}

func randomName() string { return strings.ToLower(rand.Text()[:12]) }
