package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/quorate/quorate/internal/testbed"
)

type shopProcess struct {
	*testbed.Port
	process *testbed.Child
}

// startShop runs this program again, as a shop.
func (s *sale) startShop(ctx context.Context, config shopConfig) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	port, err := s.reservePort()
	if err != nil {
		return err
	}
	config.Addr = port.Addr()
	encoded, err := json.Marshal(config)
	if err != nil {
		return err
	}
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), shopEnv+"="+string(encoded))
	process, err := s.serve(ctx, "a shop", cmd, port.Addr())
	s.shops = append(s.shops, shopProcess{port, process})
	return err
}

// With least_conn, a stopped shop keeps only its share of the buyers waiting.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 2048; }
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  upstream shops { least_conn; %s keepalive 256; }
  server {
    listen %s;
    location / {
      proxy_pass http://shops;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_next_upstream off;
      proxy_read_timeout 1h;
    }
  }
}
`

// startNginx puts nginx before the shops, as the only door.
func (s *sale) startNginx(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "quorate-nginx-")
	if err != nil {
		return err
	}
	s.onClose(func() error { return os.RemoveAll(dir) })
	port, err := s.reservePort()
	if err != nil {
		return err
	}
	var upstreams string
	for _, shop := range s.shops {
		upstreams += "server " + shop.Addr() + "; "
	}
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, upstreams, port.Addr()), 0o600); err != nil {
		return err
	}
	s.doors = []string{port.Addr()}
	_, err = s.serve(ctx, "nginx", exec.Command(s.nginx, "-p", dir, "-c", config, "-e", "stderr"), port.Addr())
	return err
}

func (s *sale) reservePort() (*testbed.Port, error) {
	port, err := testbed.ReservePort()
	if err == nil {
		s.own(port)
	}
	return port, err
}

// serve starts a program that ends with the sale, and waits until it listens at addr.
func (s *sale) serve(ctx context.Context, what string, cmd *exec.Cmd, addr string) (*testbed.Child, error) {
	var printed bytes.Buffer // read only once the program has ended
	cmd.Stderr = &printed
	child, err := testbed.Spawn(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.onClose(func() error {
		select {
		case <-child.Exited():
			return fmt.Errorf("%s ended early: %s", what, &printed)
		default:
			return child.Kill()
		}
	})
	return child, testbed.Await(ctx, func() error {
		select {
		case <-child.Exited():
			cancel()
		default:
		}
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return fmt.Errorf("starting %s: %w", what, err)
		}
		return conn.Close()
	})
}
