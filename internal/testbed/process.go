package testbed

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Process is a Node run as a child process, bound to loopback.
type Process struct {
	binary    string
	args, env []string
	dir       string
	ports     []*Port // the plain port, then the TLS port if there is one
	admin     *redis.Client
	tlsConfig *tls.Config

	mu          sync.Mutex // serialises faults, and guards the fields below
	child       *Child     // nil while killed
	clockOffset time.Duration
	closed      bool
}

var _ Node = (*Process)(nil)

// Start starts one server with no persistence, and waits until it answers.
func Start(opts ...Option) (*Process, error) {
	p := &Process{}
	err := p.prepare(newSettings(opts))
	if err == nil {
		err = p.launch()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// StartN starts n servers in parallel. CloseAll stops them.
func StartN(n int, opts ...Option) ([]*Process, error) {
	return StartAll(n, func() (*Process, error) { return Start(opts...) })
}

func (p *Process) prepare(s settings) (err error) {
	if p.binary, err = ServerPath(); err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp("", "quorate-"); err != nil {
		return err
	}
	port, err := p.reservePort()
	if err != nil {
		return err
	}
	p.admin = NewAdmin(port.Addr(), s.password)
	p.args = []string{
		p.path("server.conf"), "--bind", loopback, "--port", port.String(), "--dir", p.dir,
		"--save", "", "--repl-diskless-sync-delay", "0",
	}
	if s.unixSocket {
		p.args = append(p.args, "--unixsocket", p.SocketPath())
	}
	if s.tls {
		if err := p.prepareTLS(); err != nil {
			return err
		}
	}
	if s.issuer != nil {
		if err := p.prepareMutualTLS(s.issuer, s.hosts); err != nil {
			return err
		}
	}
	if s.fakeClock {
		if err := p.prepareClock(); err != nil {
			return err
		}
	}
	p.args = append(p.args, s.args...)
	return os.WriteFile(p.path("server.conf"), []byte(s.config), 0o600)
}

func (p *Process) reservePort() (*Port, error) {
	port, err := ReservePort()
	if err == nil {
		p.ports = append(p.ports, port)
	}
	return port, err
}

func (p *Process) path(name string) string { return filepath.Join(p.dir, name) }

func (p *Process) launch() error {
	log, err := os.Create(p.path("server.log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.binary, p.args...)
	cmd.Env = append(os.Environ(), p.env...)
	cmd.Stdout, cmd.Stderr = log, log
	child, err := Spawn(cmd)
	if err != nil {
		return err
	}
	p.child = child

	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		select {
		case <-child.Exited():
			cancel(errors.New("the server exited"))
		case <-ctx.Done():
		}
	}()
	if err := AwaitReady(ctx, p); err != nil {
		return fmt.Errorf("start %s: %w\n%s", p.binary, err, p.Log())
	}
	return nil
}

// Log returns what the server has printed since it last started.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.path("server.log"))
	if err != nil {
		return err.Error()
	}
	return string(bytes.TrimSpace(text))
}

// Addr implements Node.
func (p *Process) Addr() string { return p.ports[0].Addr() }

// PeerAddr implements Node.
func (p *Process) PeerAddr() string { return p.Addr() }

// Admin implements Node.
func (p *Process) Admin() *redis.Client { return p.admin }

// SocketPath is where a server started WithUnixSocket listens.
func (p *Process) SocketPath() string { return p.path("redis.sock") }

// Kill implements Node.
func (p *Process) Kill() error { return p.withChild(p.kill) }

// Terminate stops the server in good order, as a platform does, and waits until it is gone.
func (p *Process) Terminate() error { return p.withChild((*Child).Terminate) }

// Pause implements Node. It does nothing to a killed server.
func (p *Process) Pause() error { return p.withChild((*Child).Pause) }

// Resume implements Node. It does nothing to a killed server.
func (p *Process) Resume() error { return p.withChild((*Child).Resume) }

func (p *Process) withChild(act func(*Child) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.child == nil {
		return nil
	}
	return act(p.child)
}

func (p *Process) kill(child *Child) error {
	p.child = nil
	if child == nil {
		return nil
	}
	return child.Kill()
}

// Restart implements Node.
func (p *Process) Restart(memory Memory) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return fmt.Errorf("restart %s: %w", p.Addr(), os.ErrClosed)
	}
	err := p.kill(p.child)
	if memory == Empty {
		err = errors.Join(err, os.RemoveAll(p.path("dump.rdb")), os.RemoveAll(p.path("appendonlydir")))
	}
	if err != nil {
		return err
	}
	return p.launch()
}

// Close implements Node.
func (p *Process) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	p.closed = true
	if p.admin != nil {
		_ = p.admin.Close() // fails only if a caller has closed it already
	}
	return errors.Join(p.kill(p.child), CloseAll(p.ports), os.RemoveAll(p.dir))
}
