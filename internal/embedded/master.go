// Package embedded runs a master inside this process, on miniredis, for the demo
// and for users' unit tests. It runs the same Lua as a real server, but is no
// evidence of how one behaves.
package embedded

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
)

// Master is one in-process server on a loopback port. Its methods are safe for
// concurrent use and may be repeated.
type Master struct {
	// The listener stays open while the master is stopped, so that nothing else
	// can take its port.
	listener  net.Listener
	accepting sync.WaitGroup

	mu      sync.Mutex
	data    *miniredis.Miniredis
	clock   *clock
	runID   string
	serving *server.Server // nil while stopped
}

// Start starts an empty master.
func Start() (*Master, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting an embedded master: %w", err)
	}
	m := &Master{listener: listener}
	m.RestartEmpty()
	m.accepting.Go(m.accept)
	return m, nil
}

// Addr is 127.0.0.1:port, and never changes.
func (m *Master) Addr() string { return m.listener.Addr().String() }

// SkipQuarantine lets the master vote at once under a prefix, on the terms of
// [fresh.SkipQuarantine]. It must be running.
func (m *Master) SkipQuarantine(ctx context.Context, prefix string, maxTTL time.Duration) error {
	admin := redis.NewClient(&redis.Options{Addr: m.Addr(), Protocol: 2, DisableIdentity: true})
	defer admin.Close()
	return fresh.SkipQuarantine(ctx, admin, ledger.Layout{Prefix: prefix}, maxTTL)
}

// Stop closes every connection, and each new one at once. TTLs go on passing.
func (m *Master) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
}

// Resume undoes Stop. The data and the run id are as before, as after a network
// outage, so no quarantine follows.
func (m *Master) Resume() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serve()
}

// Restart starts the master again with its data and a new run id.
func (m *Master) Restart() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
	m.runID = rand.Text()
	m.serve()
}

// RestartEmpty starts the master again with no data and a new run id.
func (m *Master) RestartEmpty() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop()
	m.data, m.runID = miniredis.NewMiniRedis(), rand.Text()
	m.clock = &clock{data: m.data, last: time.Now()}
	m.serve()
}

// Close stops the master for good, and waits for its goroutines.
func (m *Master) Close() error {
	_ = m.listener.Close() // fails only if it is closed already
	m.accepting.Wait()
	m.Stop()
	return nil
}

func (m *Master) accept() {
	for {
		conn, err := m.listener.Accept()
		if err != nil {
			return
		}
		m.mu.Lock()
		if m.serving != nil {
			m.serving.ServeConn(clockedConn{conn, m.clock})
		} else {
			_ = conn.Close()
		}
		m.mu.Unlock()
	}
}

func (m *Master) stop() {
	if m.serving != nil {
		m.data.Close()
		m.serving = nil
	}
}

func (m *Master) serve() {
	if m.serving != nil {
		return
	}
	// miniredis insists on a listener of its own, which goes unused.
	if err := m.data.StartAddr("127.0.0.1:0"); err != nil {
		panic(fmt.Errorf("an embedded master has no loopback port: %w", err))
	}
	m.serving = m.data.Server()
	m.serving.SetPreHook(answerInfo(m.runID))
}

// answerInfo supplies the sections of INFO that tell a server's identity, which
// miniredis lacks.
func answerInfo(runID string) server.Hook {
	sections := map[string]string{
		"server":      "# Server\r\nredis_version:miniredis\r\nredis_mode:standalone\r\nrun_id:" + runID + "\r\n",
		"replication": "# Replication\r\nrole:master\r\nconnected_slaves:0\r\nmaster_replid:" + runID + "\r\n",
		"memory":      "# Memory\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n",
	}
	return func(peer *server.Peer, command string, args ...string) bool {
		if command != "INFO" || len(args) != 1 {
			return false
		}
		section, known := sections[strings.ToLower(args[0])]
		if known {
			peer.WriteBulk(section)
		}
		return known
	}
}
