package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/testbed"
)

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// Sessions expire on a tick and last at least two, so the usual tick of 2 s would
// not allow the other locks' TTL. The limits, in ticks, keep their usual lengths.
const zooKeeperSettings = `tickTime=250
initLimit=80
syncLimit=40
maxSessionTimeout=60000
admin.enableServer=false
clientPortAddress=127.0.0.1
`

// ZooKeeper is the deployment of [StartZooKeeper].
var ZooKeeper = ensembleSpec("ZooKeeper", StartZooKeeper)

// StartZooKeeper starts three nodes of Debian's ZooKeeper, which sync to disk.
func StartZooKeeper(ctx context.Context) (*Ensemble, error) {
	if _, err := os.Stat(zooKeeperJar); err != nil {
		return nil, missing("ZooKeeper ("+zooKeeperJar+")", "zookeeper")
	}
	java, err := Find("java", "zookeeper")
	if err != nil {
		return nil, err
	}
	e := &Ensemble{leads: zooKeeperLeads, nodes: make([]ensembleNode, ensembleSize)}
	return startEnsemble(ctx, e, func() error {
		clients, err1 := e.reserve()
		peers, err2 := e.reserve()
		elections, err3 := e.reserve()
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		e.Addrs = testbed.Addrs(clients)
		shared := zooKeeperSettings
		for i := range ensembleSize {
			shared += fmt.Sprintf("server.%d=%s:%s\n", i+1, peers[i].Addr(), elections[i])
		}
		for i := range ensembleSize {
			dir := e.nodeDir(i)
			config := fmt.Sprintf("%sdataDir=%s\nclientPort=%s\n", shared, dir, clients[i])
			if err := errors.Join(os.Mkdir(dir, 0o700),
				os.WriteFile(filepath.Join(dir, "myid"), []byte(strconv.Itoa(i+1)), 0o600),
				os.WriteFile(dir+".cfg", []byte(config), 0o600)); err != nil {
				return err
			}
			// With its performance data, a killed JVM leaves a file behind.
			if err := e.spawn(i, java, "-XX:-UsePerfData", "-Xmx1g", "-cp", zooKeeperJar,
				"org.apache.zookeeper.server.quorum.QuorumPeerMain", dir+".cfg"); err != nil {
				return err
			}
		}
		return nil
	})
}

func zooKeeperLeads(ctx context.Context, addr string) (bool, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return false, err
	}
	reply, err := io.ReadAll(conn)
	if !strings.Contains(string(reply), "Mode: ") {
		return false, errors.Join(errors.New("not serving"), err)
	}
	return strings.Contains(string(reply), "Mode: leader"), nil
}
