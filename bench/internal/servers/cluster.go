package servers

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
)

// Cluster is one Redis Cluster of n masters without replicas.
func Cluster(n int) Spec {
	return Spec{fmt.Sprintf("a Cluster of %d", n), func(ctx context.Context, s *Set) error {
		cluster, err := testbed.StartCluster(ctx, n, 0)
		if err != nil {
			return err
		}
		s.Own(cluster)
		// The testbed announces a proxy for each node, which would be measured too.
		for _, node := range cluster.Nodes {
			_, port, _ := net.SplitHostPort(node.Addr())
			if err := node.Admin().ConfigSet(ctx, "cluster-announce-port", port).Err(); err != nil {
				return err
			}
			s.Nodes = append(s.Nodes, node)
		}
		if err := testbed.Await(ctx, func() error { return s.allKnowAll(ctx) }); err != nil {
			return err
		}
		s.Addrs = []string{"redis+cluster://" + s.Nodes[0].Addr()}
		return s.Admit(ctx, ledger.Layout{Cluster: true})
	}}
}

func (s *Set) allKnowAll(ctx context.Context) error {
	for _, node := range s.Nodes {
		view, err := node.Admin().ClusterNodes(ctx).Result()
		if err != nil {
			return err
		}
		for _, other := range s.Nodes {
			if !strings.Contains(view, other.Addr()+"@") {
				return fmt.Errorf("%s has not heard of %s", node.Addr(), other.Addr())
			}
		}
	}
	return nil
}
