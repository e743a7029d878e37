package main

import (
	"context"
	"time"

	"github.com/quorate/quorate/bench/internal/servers"
)

// An action is the maintenance itself. It returns when the operator would be done.
type action func(ctx context.Context) error

// A stage starts the servers of an event. The site owns them, even after an error.
type stage func(ctx context.Context, set *site) (action, error)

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
		behindAddress(1, handOver), etcdLeader(servers.MoveEtcdLeader)},
	{"cluster-failover", "`CLUSTER FAILOVER` of the locks' shard", inCluster(failOverShard), nil},
	{"sentinel-failover", "`SENTINEL FAILOVER`", underSentinels(failOverGroup), nil},
	{"address-moves", "the replica is promoted and the address moves, while the old primary runs on",
		behindAddress(1, promote), nil},
	{"proxy-drops", "`FAILOVER`, then a proxy moves and drops its connections", behindAddress(1, handOverAndDrop), nil},
	{"shutdown-hook", "`CLIENT PAUSE`, `SENTINEL FAILOVER` and SIGTERM, as in Bitnami's charts", underSentinels(runShutdownHook), nil},
	{"coordinated", "`SENTINEL FAILOVER COORDINATED`, or its steps on a server that lacks it", underSentinels(failOverCoordinated), nil},
	{"cluster-exit", "`CLUSTER FAILOVER`, and at once SIGTERM", inCluster(failOverShardAndExit), nil},
	{"stale-route", "the job is cut off with the primary and its route, and one of two replicas is promoted", staleRoute, nil},
	{"name-crash", "a primary behind a host name is killed, and its replica promoted at once", byHostName(behindAddress(1, crash(0))), nil},
	{"late-promotion", "a primary at a plain address is killed, and its replica promoted 2 s later", behindAddress(1, crash(2*time.Second)), nil},
	{"new-group", "a host name moves to a new group that has just started", byHostName(behindAddress(2, replaceGroup)), nil},
	{"old-group", "a host name moves to a new group that has run for over 30 s", byHostName(toLongRunningGroup), nil},
	{"replica-down", "one of two replicas is killed", behindAddress(2, killReplica), nil},
	{"only-replica-down", "the only replica is killed, at a plain address", behindAddress(1, killReplica), nil},
	{"only-replica-down-lag", "the same, with a stated lag of 1 s", statingLag(time.Second, behindAddress(1, killReplica)), nil},
	{"swap-master", "a rolling deploy swaps one of three masters", rollingDeploy("ABC", "ABD"), nil},
	{"add-master", "a rolling deploy adds a fourth master", rollingDeploy("ABC", "ABCD"), nil},
	{"remove-master", "a rolling deploy removes one of four masters", rollingDeploy("ABCD", "ABC"), nil},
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
