package container

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"

	dockercontainer "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/redis/go-redis/v9"
	"github.com/testcontainers/testcontainers-go"

	"github.com/quorate/quorate/internal/testbed"
)

const serverPort = "6379"

// A Node is a testbed.Node run as a container.
type Node struct {
	bed   *Bed
	alias string // its host name on the bed's network
	args  []string
	port  *testbed.Port
	admin *redis.Client

	mu                                    sync.Mutex // serialises faults, and guards the fields below
	container                             testcontainers.Container
	running, paused, disconnected, closed bool
}

var _ testbed.Node = (*Node)(nil)

func (b *Bed) start(args []string) (*Node, error) {
	port, err := testbed.ReservePort()
	if err != nil {
		return nil, err
	}
	n := &Node{bed: b, alias: "node-" + randomName(), args: args, port: port, admin: testbed.NewAdmin(port.Addr(), "")}
	if err := n.Restart(testbed.Empty); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Addr implements testbed.Node.
func (n *Node) Addr() string { return n.port.Addr() }

// PeerAddr is the node's address for the other containers of its Bed.
func (n *Node) PeerAddr() string { return n.alias + ":" + serverPort }

// Admin implements testbed.Node.
func (n *Node) Admin() *redis.Client { return n.admin }

// Kill implements testbed.Node.
func (n *Node) Kill() error { return n.do(n.kill) }

// Pause implements testbed.Node. It does nothing to a killed container.
func (n *Node) Pause() error {
	return n.do(func(ctx context.Context) error {
		if !n.running || n.paused {
			return nil
		}
		_, err := n.bed.engine.ContainerPause(ctx, n.id(), client.ContainerPauseOptions{})
		n.paused = err == nil
		return err
	})
}

// Resume implements testbed.Node.
func (n *Node) Resume() error {
	return n.do(func(ctx context.Context) error {
		if !n.paused {
			return nil
		}
		_, err := n.bed.engine.ContainerUnpause(ctx, n.id(), client.ContainerUnpauseOptions{})
		n.paused = err != nil
		return err
	})
}

// Disconnect takes the running server off the network: neither clients nor other
// containers reach it until Reconnect or Restart.
func (n *Node) Disconnect() error {
	return n.do(func(ctx context.Context) error {
		if n.disconnected {
			return nil
		}
		_, err := n.bed.engine.NetworkDisconnect(ctx, n.bed.name, client.NetworkDisconnectOptions{Container: n.id()})
		n.disconnected = err == nil
		return err
	})
}

// Reconnect undoes Disconnect, and waits until a running server answers.
func (n *Node) Reconnect() error {
	return n.do(func(ctx context.Context) error {
		if err := n.reconnect(ctx); err != nil || !n.running || n.paused {
			return err
		}
		return testbed.AwaitReady(ctx, n)
	})
}

// Restart implements testbed.Node. An empty restart replaces the container.
func (n *Node) Restart(memory testbed.Memory) error {
	return n.do(func(ctx context.Context) error {
		if err := n.kill(ctx); err != nil {
			return err
		}
		prepare := n.reconnect
		if memory == testbed.Empty {
			prepare = n.replace
		}
		if err := prepare(ctx); err != nil {
			return err
		}
		if err := n.container.Start(ctx); err != nil {
			return err
		}
		n.running = true
		if err := testbed.AwaitReady(ctx, n); err != nil {
			log, logErr := docker("logs", n.id())
			return errors.Join(fmt.Errorf("start container: %w\n%s", err, log), logErr)
		}
		return nil
	})
}

// Close implements testbed.Node.
func (n *Node) Close() error {
	err := n.do(func(ctx context.Context) error {
		n.closed = true
		_ = n.admin.Close() // fails only if a caller has closed it already
		return errors.Join(n.remove(ctx), n.port.Close())
	})
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}

func (n *Node) do(operation func(context.Context) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return fmt.Errorf("container at %s: %w", n.Addr(), os.ErrClosed)
	}
	return bounded(operation)
}

func (n *Node) id() string { return n.container.GetContainerID() }

func (n *Node) kill(ctx context.Context) error {
	if !n.running {
		return nil
	}
	if _, err := n.bed.engine.ContainerKill(ctx, n.id(), client.ContainerKillOptions{Signal: "KILL"}); err != nil {
		return err
	}
	exit := n.bed.engine.ContainerWait(ctx, n.id(), client.ContainerWaitOptions{Condition: dockercontainer.WaitConditionNotRunning})
	select {
	case <-exit.Result:
		n.running, n.paused = false, false
		return nil
	case err := <-exit.Error:
		return err
	}
}

func (n *Node) reconnect(ctx context.Context) error {
	if !n.disconnected {
		return nil
	}
	endpoint := &network.EndpointSettings{Aliases: []string{n.alias}}
	_, err := n.bed.engine.NetworkConnect(ctx, n.bed.name, client.NetworkConnectOptions{Container: n.id(), EndpointConfig: endpoint})
	n.disconnected = err != nil
	return err
}

func (n *Node) remove(ctx context.Context) error {
	if n.container == nil {
		return nil
	}
	_, err := n.bed.engine.ContainerRemove(ctx, n.id(), client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if err == nil {
		n.container, n.disconnected = nil, false
	}
	return err
}

// replace swaps the container for a new one that is not yet started.
func (n *Node) replace(ctx context.Context) (err error) {
	if err := n.remove(ctx); err != nil {
		return err
	}
	// Left to itself, Docker binds every interface and moves the port on restart.
	binding := network.PortBinding{HostIP: netip.MustParseAddrPort(n.Addr()).Addr(), HostPort: n.port.String()}
	request := testcontainers.ContainerRequest{
		Image:          n.bed.images.master,
		Labels:         n.bed.Labels(),
		Cmd:            append([]string{"redis-server", "/usr/local/etc/redis/redis.conf", "--repl-diskless-sync-delay", "0"}, n.args...),
		Networks:       []string{n.bed.name},
		NetworkAliases: map[string][]string{n.bed.name: {n.alias}},
		ExposedPorts:   []string{serverPort},
		HostConfigModifier: func(host *dockercontainer.HostConfig) {
			host.PortBindings = network.PortMap{network.MustParsePort(serverPort): {binding}}
		},
	}
	n.container, err = testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: request})
	return err
}
