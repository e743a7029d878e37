// Package mariadb starts a throwaway MariaDB on loopback. It returns errors rather
// than failing a test, so that programs can use it too, and links no driver.
package mariadb

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/quorate/quorate/internal/testbed"
)

var debianServer = "/usr/sbin/mariadbd"

// A Server is a running MariaDB that does not sync its commits to disk.
type Server struct {
	program, dir string
	password     string
	port         *testbed.Port
	child        *testbed.Child
}

// Start creates a database and waits until it accepts connections. If MariaDB is not
// installed, the error matches [exec.ErrNotFound].
func Start(ctx context.Context) (*Server, error) {
	s := &Server{password: rand.Text()}
	err := s.create(ctx)
	if err == nil {
		err = s.serve(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting MariaDB: %w", err), s.Close())
	}
	return s, nil
}

// Addr is 127.0.0.1:port.
func (s *Server) Addr() string { return s.port.Addr() }

// DSN connects with all privileges, as in sql.Open("mysql", s.DSN()). It has no parameters.
func (s *Server) DSN() string { return "quorate:" + s.password + "@tcp(" + s.Addr() + ")/quorate" }

// Close stops the server and removes its data.
func (s *Server) Close() error {
	var killed error
	if s.child != nil {
		killed = s.child.Kill()
	}
	if s.port != nil {
		_ = s.port.Close()
	}
	return errors.Join(killed, os.RemoveAll(s.dir))
}

// findServer also looks where Debian keeps the server, which is off a user's PATH.
func findServer() (string, error) {
	for _, name := range []string{"mariadbd", debianServer} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("mariadbd: %w; install it with `apt-get install mariadb-server` or `brew install mariadb`", exec.ErrNotFound)
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

// command runs a program with the options that the installer and the server share.
func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	// A server clears its tmpdir of temporary tables as it starts, so it must not share one.
	shared := []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.dir, "--skip-name-resolve",
		"--innodb-log-file-size=4M", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"}
	return exec.CommandContext(ctx, program, append(shared, args...)...)
}

func (s *Server) create(ctx context.Context) (err error) {
	if s.program, err = findServer(); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "quorate-mariadb-"); err != nil {
		return err
	}
	// With --force the installer does not look up this host's name.
	out, err := s.command(ctx, "mariadb-install-db", "--skip-test-db", "--force").CombinedOutput()
	if err != nil {
		return fmt.Errorf("mariadb-install-db: %w\n%s", err, out)
	}
	setUp := "CREATE DATABASE quorate;\nGRANT ALL ON *.* TO quorate@'127.0.0.1' IDENTIFIED BY '" + s.password + "';\n"
	return os.WriteFile(s.path("init.sql"), []byte(setUp), 0o600)
}

func (s *Server) serve(ctx context.Context) (err error) {
	if s.port, err = testbed.ReservePort(); err != nil {
		return err
	}
	log, err := os.Create(s.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	// The socket's path is relative to the data, as an absolute one may be too long.
	args := []string{"--bind-address=127.0.0.1", "--port=" + s.port.String(), "--socket=socket",
		"--init-file=" + s.path("init.sql"), "--secure-file-priv=" + s.dir, "--character-set-server=utf8mb4"}
	if os.Geteuid() == 0 {
		// A server that changed its user would no longer die with this process.
		args = append(args, "--user=root")
	}
	cmd := s.command(context.WithoutCancel(ctx), s.program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if s.child, err = testbed.Spawn(cmd); err != nil {
		return err
	}
	if err := s.child.AwaitReady(ctx, s.ready); err != nil {
		return fmt.Errorf("%w\n%s", err, s.log())
	}
	return nil
}

func (s *Server) log() string {
	printed, _ := os.ReadFile(s.path("log"))
	return string(printed)
}

// ready reads the log, since the port opens before the user exists.
func (s *Server) ready() bool { return strings.Contains(s.log(), "ready for connections") }
