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
func StartEtcd(ctx context.Context) (*Ensemble, error) {
	program, err := Find("etcd", "etcd-server")
	if err != nil {
		return nil, err
	}
	e := &Ensemble{leads: etcdLeads}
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
		for i := range ensembleSize {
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
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Context: ctx, Logger: zap.NewNop()})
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
