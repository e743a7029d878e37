// Package postgres starts a throwaway PostgreSQL on loopback. It returns errors
// rather than failing a test, so that programs can use it too, and links no driver.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/internal/testbed"
)

const shutdownTimeout = 5 * time.Second

var debianInitdb = "/usr/lib/postgresql/*/bin/initdb"

// A Server is a running PostgreSQL that never syncs to disk.
type Server struct {
	bin, dir string
	password string
	owner    account
	port     *testbed.Port
	process  *os.Process
	child    *testbed.Child
}

// Start creates a database and waits until it accepts connections. Root runs it as
// the user postgres. Each setting is a "name=value" of postgresql.conf. If
// PostgreSQL is not installed, the error matches [exec.ErrNotFound].
func Start(ctx context.Context, settings ...string) (*Server, error) {
	s := &Server{password: rand.Text()}
	err := s.create(ctx)
	if err == nil {
		err = s.serve(ctx, settings)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting PostgreSQL: %w", err), s.Close())
	}
	return s, nil
}

// Addr is 127.0.0.1:port.
func (s *Server) Addr() string { return s.port.Addr() }

// URL connects as the superuser, as in sql.Open("pgx", s.URL()).
func (s *Server) URL() string {
	return "postgres://postgres:" + s.password + "@" + s.Addr() + "/postgres?sslmode=disable"
}

// Close stops the server and removes its data.
func (s *Server) Close() error {
	var killed error
	if s.child != nil {
		// Unlike a kill, SIGQUIT has it end its own children and free its shared memory.
		if s.process.Signal(syscall.SIGQUIT) == nil {
			select {
			case <-s.child.Exited():
			case <-time.After(shutdownTimeout):
			}
		}
		killed = s.child.Kill()
	}
	if s.port != nil {
		_ = s.port.Close()
	}
	return errors.Join(killed, os.RemoveAll(s.dir))
}

// binDir finds the server's programs, which Debian keeps off the PATH.
func binDir() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path), nil
	}
	if paths, _ := filepath.Glob(debianInitdb); len(paths) > 0 {
		return filepath.Dir(slices.Max(paths)), nil
	}
	return "", fmt.Errorf("initdb: %w; install it with `apt-get install postgresql` or `brew install postgresql`", exec.ErrNotFound)
}

func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, program), append([]string{"-D", "data"}, args...)...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "LC_ALL=C")
	s.owner.run(cmd)
	return cmd
}

func (s *Server) create(ctx context.Context) (err error) {
	if s.bin, err = binDir(); err != nil {
		return err
	}
	if s.owner, err = serverAccount(); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "quorate-postgres-"); err != nil {
		return err
	}
	passwordFile := filepath.Join(s.dir, "password")
	if err := errors.Join(os.WriteFile(passwordFile, []byte(s.password), 0o600), s.owner.own(passwordFile), s.owner.own(s.dir)); err != nil {
		return err
	}
	out, err := s.command(ctx, "initdb", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

func (s *Server) serve(ctx context.Context, settings []string) (err error) {
	if s.port, err = testbed.ReservePort(); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{"-h", "127.0.0.1", "-p", s.port.String(), "-k", "", "-F", "-c", "dynamic_shared_memory_type=mmap"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	cmd := s.command(context.WithoutCancel(ctx), "postgres", args...)
	cmd.Stdout, cmd.Stderr = log, log
	if s.child, err = testbed.Spawn(cmd); err != nil {
		return err
	}
	s.process = cmd.Process
	if err := s.child.AwaitReady(ctx, s.ready); err != nil {
		printed, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\n%s", err, printed)
	}
	return nil
}

// ready reads the last line of the pid file, as pg_ctl does.
func (s *Server) ready() bool {
	status, _ := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
	return strings.HasSuffix(strings.TrimSpace(string(status)), "\nready")
}
