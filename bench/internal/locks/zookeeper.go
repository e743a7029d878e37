package locks

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

const reconnectDelay = 10 * time.Millisecond

var anyone = zk.WorldACL(zk.PermAll)

// ZooKeeper is the lock of ZooKeeper's recipes page, with ttl as the session timeout.
// Its holds are Watched, and Fenced by a zxid. zk.Lock has the same steps, but shows no
// token, and after a lost connection leaves a node that blocks everybody.
func ZooKeeper(ttl time.Duration) Library {
	return Library{"zookeeper", func(_ context.Context, addrs []string) (Client, error) {
		conn, _, err := zk.Connect(addrs, ttl, zk.WithLogger(log.New(io.Discard, "", 0)))
		return zooKeeper{conn}, err
	}}
}

type zooKeeper struct{ conn *zk.Conn }

func (z zooKeeper) Close() error {
	z.conn.Close()
	return nil
}

func (z zooKeeper) Lock(ctx context.Context, name string) (Held, error) {
	t := &zooTicket{conn: z.conn, dir: "/" + url.PathEscape(name), id: rand.Text() + "-"}
	for t.token == 0 {
		err := t.advance(ctx)
		if disconnected(err) {
			err = pause(ctx, reconnectDelay)
		}
		if err != nil {
			return nil, errors.Join(err, t.Unlock(ctx))
		}
	}
	return t, nil
}

func disconnected(err error) bool {
	var network interface{ Timeout() bool }
	return errors.Is(err, zk.ErrConnectionClosed) || errors.Is(err, zk.ErrNoServer) || errors.Is(err, zk.ErrSessionExpired) ||
		errors.Is(err, zk.ErrSessionMoved) || errors.As(err, &network) && !errors.Is(err, context.DeadlineExceeded)
}

// zooTicket is a place in a lock's queue, and at its head the hold.
type zooTicket struct {
	conn    *zk.Conn
	dir, id string
	sent    bool   // a create was sent, and may have happened
	path    string // of our node, once known
	session int64
	token   int64 // 0 until the lock is held
}

// advance takes one step towards the head of the queue.
func (t *zooTicket) advance(ctx context.Context) error {
	if !t.sent {
		return t.enqueue()
	}
	if t.path == "" { // the reply was lost, and this server may not have the node yet
		if _, err := t.conn.Sync(t.dir); err != nil {
			return err
		}
	}
	t.session = t.conn.SessionID()
	queue, stat, err := t.conn.Children(t.dir)
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	slices.SortFunc(queue, func(a, b string) int { return strings.Compare(a[len(t.id):], b[len(t.id):]) })
	place := slices.IndexFunc(queue, func(node string) bool { return strings.HasPrefix(node, t.id) })
	if place < 0 {
		t.sent, t.path = false, ""
		return nil
	}
	t.path = t.dir + "/" + queue[place]
	if place == 0 {
		t.token = stat.Pzxid // the queue's last change, so later than the last holder's going
		return nil
	}
	return t.awaitChange(ctx, t.dir+"/"+queue[place-1])
}

func (t *zooTicket) enqueue() (err error) {
	t.path, err = t.conn.Create(t.dir+"/"+t.id, nil, zk.FlagEphemeralSequential, anyone)
	if t.sent = !errors.Is(err, zk.ErrNoNode); t.sent {
		return err
	}
	if _, err = t.conn.CreateContainer(t.dir, nil, zk.FlagContainer, anyone); errors.Is(err, zk.ErrNodeExists) {
		return nil
	}
	return err
}

func (t *zooTicket) awaitChange(ctx context.Context, path string) error {
	_, _, changed, err := t.conn.GetW(path)
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	} else if err != nil {
		return err
	}
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *zooTicket) Token() int64 { return t.token }

func (t *zooTicket) Err() error {
	if t.conn.State() != zk.StateHasSession || t.conn.SessionID() != t.session {
		return errLost
	}
	return nil
}

func (t *zooTicket) Unlock(ctx context.Context) error {
	for t.path != "" {
		err := t.conn.Delete(t.path, -1)
		if errors.Is(err, zk.ErrNoNode) {
			break
		} else if !disconnected(err) {
			return err
		}
		if err := pause(ctx, reconnectDelay); err != nil {
			return err
		}
	}
	return nil
}
