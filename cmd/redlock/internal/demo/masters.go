package demo

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/internal/embedded"
	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
)

// node is a master that the demo has started.
type node interface {
	Addr() string
	Kill() error
	Close() error
	restartEmpty() error
	skipQuarantine(ctx context.Context) error
}

type process struct{ *testbed.Process }

func (p process) restartEmpty() error { return p.Restart(testbed.Empty) }

func (p process) skipQuarantine(ctx context.Context) error {
	return fresh.SkipQuarantine(ctx, p.Admin(), ledger.Layout{}, maxTTL)
}

type inProcess struct{ *embedded.Master }

func (m inProcess) Kill() error {
	m.Stop()
	return nil
}

func (m inProcess) restartEmpty() error {
	m.RestartEmpty()
	return nil
}

func (m inProcess) skipQuarantine(ctx context.Context) error {
	return m.SkipQuarantine(ctx, "", maxTTL)
}

// startServers starts the masters, and says what they are.
func startServers() (servers []node, kind string, err error) {
	kind = "embedded miniredis servers, as redis-server is not on PATH"
	start := func() (node, error) {
		m, err := embedded.Start()
		return inProcess{m}, err
	}
	if path, err := testbed.ServerPath(); err == nil {
		kind = fmt.Sprintf("processes of %s", path)
		start = func() (node, error) {
			p, err := testbed.Start()
			return process{p}, err
		}
	}
	servers, err = testbed.StartAll(masterCount, start)
	return servers, kind, err
}
