package main

import (
	"context"
	"time"

	"github.com/quorate/quorate/bench/internal/servers"
)

// An action is the maintenance itself. It returns when the operator would be done.
type action func(ctx context.Context) error

// A stage starts the servers of an event. The set owns them, even after an error.
type stage func(ctx context.Context, set *servers.Set, lock lockKind) (action, error)

// event is a row of the table.
type event struct {
	name, about string
	redis, etcd stage // etcd is nil if it has nothing of the kind
}

func (e event) String() string { return e.name }

func (e event) stageFor(lock lockKind) stage {
	if lock.onEtcd {
		return e.etcd
	}
	return e.redis
}

var events = []event{
	{"failover", "`FAILOVER`, then the address moves (etcd: a leader transfer)",
		behindAddress(handOver), etcdLeader(servers.MoveEtcdLeader)},
	{"cluster-failover", "`CLUSTER FAILOVER` of the locks' shard", inCluster(failOverShard), nil},
	{"sentinel-failover", "`SENTINEL FAILOVER`", underSentinels(failOverGroup), nil},
	{"address-moves", "the replica is promoted and the address moves, while the old primary runs on",
		behindAddress(promote), nil},
	restartEvent("rolling-gated", "three masters restart in turn, each down 1 s and awaited until it votes",
		restart{size: 3, down: time.Second, order: inTurnGated}),
	restartEvent("rolling", "three masters restart in turn, each down 3 s, with no wait between",
		restart{size: 3, down: 3 * time.Second, order: inTurn}),
	restartEvent("restart", "a lone master restarts, down 1 s",
		restart{size: 1, down: time.Second, order: together}),
	restartEvent("restart-all", "three masters restart at once, down 1 s",
		restart{size: 3, down: time.Second, order: together}),
	{"flush", "`FLUSHALL` on a lone master", flush, nil},
	{"migrate", "the locks' slot moves to another shard", inCluster(migrateSlot), nil},
	{"crash", "the primary of a Sentinel group is killed (etcd: the leader)",
		underSentinels(killPrimary), etcdLeader(killLeader)},
}

func restartEvent(name, about string, r restart) event {
	return event{name, about, r.onRedis, r.onEtcd}
}
