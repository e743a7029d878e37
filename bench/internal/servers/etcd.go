package servers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/quorate/quorate/internal/testbed"
)

// Etcd is the deployment of [StartEtcd].
var Etcd = ensembleSpec("etcd", StartEtcd)

// StartEtcd starts three etcd nodes with etcd's defaults, so they sync to disk.
func StartEtcd(ctx context.Context) (*Ensemble, error) { return StartEtcdOf(ctx, ensembleSize) }

// StartEtcdOf is [StartEtcd] with another number of nodes.
func StartEtcdOf(ctx context.Context, size int) (*Ensemble, error) {
	program, err := Find("etcd", "etcd-server")
	if err != nil {
		return nil, err
	}
	e := &Ensemble{leads: etcdLeads, nodes: make([]ensembleNode, size)}
	return startEnsemble(ctx, e, func() error {
		clients, err1 := e.reserve()
		peers, err2 := e.reserve()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		e.Addrs = testbed.Addrs(clients)
		var members []string
		for i, peer := range peers {
			members = append(members, fmt.Sprintf("node%d=http://%s", i, peer.Addr()))
		}
		for i := range size {
			client, peer := "http://"+e.Addrs[i], "http://"+peers[i].Addr()
			if err := e.spawn(i, program, "--name", fmt.Sprint("node", i), "--data-dir", e.nodeDir(i),
				"--listen-client-urls", client, "--advertise-client-urls", client,
				"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
				"--initial-cluster", strings.Join(members, ",")); err != nil {
				return err
			}
		}
		return nil
	})
}

func etcdLeads(ctx context.Context, addr string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	client, err := dialEtcd(ctx, addr)
	if err != nil {
		return false, err
	}
	defer client.Close()
	status, err := client.Status(ctx, addr)
	if err != nil {
		return false, err
	}
	return status.Leader == status.Header.MemberId, nil
}

func dialEtcd(ctx context.Context, addr string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{addr}, Context: ctx, Logger: zap.NewNop()})
}

// MoveEtcdLeader has the leader hand over to another node, as etcdctl move-leader does.
func MoveEtcdLeader(ctx context.Context, e *Ensemble) error {
	leader, err := e.awaitLeader(ctx)
	if err != nil {
		return err
	}
	client, err := dialEtcd(ctx, e.Addrs[leader])
	if err != nil {
		return err
	}
	defer client.Close()
	next := (leader + 1) % len(e.Addrs)
	status, err := client.Status(ctx, e.Addrs[next])
	if err != nil {
		return err
	}
	_, err = client.MoveLeader(ctx, status.Header.MemberId)
	return err
}
