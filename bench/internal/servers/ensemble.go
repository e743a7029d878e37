package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/quorate/quorate/internal/testbed"
)

const ensembleSize = 3

// Ensemble is the nodes of a consensus service.
type Ensemble struct {
	Addrs []string // what clients connect to

	// leads asks one node for its role, and fails while it cannot serve.
	leads func(ctx context.Context, addr string) (bool, error)
	dir   string
	ports []*testbed.Port
	nodes []ensembleNode
}

type ensembleNode struct {
	*testbed.Child // nil until it has been started
	cmd            *exec.Cmd
}

// startEnsemble has launch start the nodes, and waits until all of them serve.
func startEnsemble(ctx context.Context, e *Ensemble, launch func() error) (_ *Ensemble, err error) {
	if e.dir, err = os.MkdirTemp("", "quorate-ensemble-"); err != nil {
		return nil, err
	}
	if err = launch(); err == nil {
		_, err = e.awaitLeader(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func ensembleSpec(name string, start func(context.Context) (*Ensemble, error)) Spec {
	return Spec{fmt.Sprintf("%d %s nodes", ensembleSize, name), func(ctx context.Context, s *Set) error {
		ensemble, err := start(ctx)
		if err == nil {
			s.Own(ensemble)
			s.Addrs = ensemble.Addrs
		}
		return err
	}}
}

// reserve returns a port for each node.
func (e *Ensemble) reserve() ([]*testbed.Port, error) {
	ports, err := testbed.StartAll(len(e.nodes), testbed.ReservePort)
	e.ports = append(e.ports, ports...)
	return ports, err
}

func (e *Ensemble) nodeDir(i int) string { return filepath.Join(e.dir, strconv.Itoa(i)) }

func (e *Ensemble) spawn(i int, program string, args ...string) error {
	log, err := os.Create(e.nodeDir(i) + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = e.dir, log, log
	child, err := testbed.Spawn(cmd)
	if err == nil {
		e.nodes[i] = ensembleNode{child, cmd}
	}
	return err
}

func (e *Ensemble) awaitLeader(ctx context.Context) (leader int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err = testbed.Await(ctx, func() error {
		leader = -1
		for i, node := range e.nodes {
			select {
			case <-node.Exited():
				cancel()
				log, _ := os.ReadFile(e.nodeDir(i) + ".log")
				return fmt.Errorf("%s exited:\n%s", e.Addrs[i], log[max(0, len(log)-2000):])
			default:
			}
			if leads, err := e.leads(ctx, e.Addrs[i]); err != nil {
				return fmt.Errorf("%s: %w", e.Addrs[i], err)
			} else if leads {
				leader = i
			}
		}
		if leader < 0 {
			return errors.New("no node leads")
		}
		return nil
	})
	return leader, err
}

// KillLeader kills the node that leads. All nodes must be up.
func (e *Ensemble) KillLeader(ctx context.Context) error {
	leader, err := e.awaitLeader(ctx)
	if err != nil {
		return err
	}
	return e.nodes[leader].Kill()
}

// Stop shuts a node down in good order, as a service manager does.
func (e *Ensemble) Stop(ctx context.Context, i int) error {
	if err := e.nodes[i].cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-e.nodes[i].Exited():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Start runs a stopped node again with its data, and waits until it answers, which
// takes a majority. Different nodes may be stopped and started at the same time.
func (e *Ensemble) Start(ctx context.Context, i int) error {
	last := e.nodes[i].cmd
	if err := e.spawn(i, last.Path, last.Args[1:]...); err != nil {
		return err
	}
	return testbed.Await(ctx, func() error {
		_, err := e.leads(ctx, e.Addrs[i])
		return err
	})
}

// Close stops the nodes and removes their data.
func (e *Ensemble) Close() (err error) {
	for _, node := range e.nodes {
		if node.Child != nil {
			err = errors.Join(err, node.Kill())
		}
	}
	return errors.Join(err, testbed.CloseAll(e.ports), os.RemoveAll(e.dir))
}

// Find looks for a program, and if it is missing names the Debian package that has it.
func Find(program, debianPackage string) (string, error) {
	for _, name := range []string{program, "/usr/sbin/" + program} { // which only root has on the PATH
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", missing(program, debianPackage)
}

func missing(what, debianPackage string) error {
	return fmt.Errorf("%s: %w; install it with `apt-get install %s`", what, exec.ErrNotFound, debianPackage)
}
