package docker_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/container"
)

const masters = 5

func TestComposeStartsFiveIndependentMasters(t *testing.T) {
	bed := container.Require(t)
	env := []string{"REDIS_IMAGE=" + bed.BaseImage()}
	ports, err := testbed.StartAll(masters, testbed.ReservePort)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, testbed.CloseAll(ports)) })
	for i, port := range ports {
		env = append(env, fmt.Sprintf("QUORATE_PORT_%d=%s", i+1, port))
	}
	project := []string{"-p", bed.Name(), "-f", "compose.yaml", "-f", labelOverride(t, bed)}
	t.Cleanup(func() { compose(t, env, append(project, "down", "--volumes", "--rmi", "local", "--timeout", "1")...) })
	compose(t, env, append(project, "up", "--build", "--detach")...)

	published, err := exec.Command("docker", "ps", "--format", "{{.Ports}}",
		"--filter", "label=com.docker.compose.project="+bed.Name()).Output()
	require.NoError(t, err)
	servers := map[string]bool{}
	for _, port := range ports {
		require.Contains(t, strings.Fields(string(published)), port.Addr()+"->6379/tcp")
		servers[requireMaster(t, port.Addr())] = true
	}
	require.Len(t, servers, masters)
}

// requireMaster checks the settings of the server at addr, and returns its run_id.
func requireMaster(t *testing.T, addr string) string {
	t.Helper()
	ctx := t.Context()
	client := testbed.NewAdmin(addr, "")
	defer client.Close()
	require.NoError(t, testbed.Await(ctx, func() error { return client.Set(ctx, "key", "value", 0).Err() }))
	for name, want := range map[string]string{"save": "", "appendonly": "no", "maxmemory-policy": "noeviction", "dir": "/data"} {
		got, err := client.ConfigGet(ctx, name).Result()
		require.NoError(t, err)
		require.Equal(t, map[string]string{name: want}, got)
	}
	info := client.InfoMap(ctx, "server")
	require.NoError(t, info.Err())
	return info.Item("Server", "run_id")
}

// labelOverride writes a Compose file that puts the project under the bed's clean-up.
func labelOverride(t *testing.T, bed *container.Bed) string {
	t.Helper()
	type labelled map[string]map[string]string
	labels := labelled{"labels": bed.Labels()}
	services := map[string]labelled{}
	for i := range masters {
		services[fmt.Sprint("master", i+1)] = labels
	}
	text, err := json.Marshal(map[string]map[string]labelled{"services": services, "networks": {"default": labels}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "labels.yaml")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

func compose(t *testing.T, env []string, args ...string) {
	t.Helper()
	command := []string{"docker", "compose"}
	if exec.Command("docker", "compose", "version").Run() != nil {
		command = []string{"docker-compose"}
	}
	cmd := exec.Command(command[0], slices.Concat(command[1:], args)...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s (is Docker Compose installed?)\n%s", cmd, output)
}
