package locks

import (
	"context"
	"math"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

const (
	idleSessions = 256
	// A request that went to a dead leader is otherwise given up only after 7 s.
	unlockTimeout = time.Second
)

// Etcd is concurrency.Mutex, with ttl rounded up to whole seconds. Its holds are
// Watched, and Fenced by the revision.
func Etcd(ttl time.Duration) Library {
	return Library{"etcd", func(_ context.Context, addrs []string) (Client, error) {
		client, err := clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
		return &etcd{client, int(math.Ceil(ttl.Seconds())), make(chan *concurrency.Session, idleSessions)}, err
	}}
}

type etcd struct {
	*clientv3.Client // closing it ends the sessions
	ttlSeconds       int
	// Holds that share a session do not exclude each other, so each has its own. They
	// are reused, which saves a grant and a revocation per hold.
	idle chan *concurrency.Session
}

func (e *etcd) session() (*concurrency.Session, error) {
	for {
		select {
		case session := <-e.idle:
			if sessionErr(session) == nil {
				return session, nil
			}
		default:
			return concurrency.NewSession(e.Client, concurrency.WithTTL(e.ttlSeconds))
		}
	}
}

func sessionErr(session *concurrency.Session) error {
	select {
	case <-session.Done():
		return errLost
	default:
		return nil
	}
}

func (e *etcd) Lock(ctx context.Context, name string) (Held, error) {
	session, err := e.session()
	if err != nil {
		return nil, err
	}
	mutex := concurrency.NewMutex(session, name)
	if err := mutex.Lock(ctx); err != nil {
		_ = session.Close() // its key goes with it, at the latest on expiry
		return nil, err
	}
	return etcdHold{e, session, mutex}, nil
}

type etcdHold struct {
	client  *etcd
	session *concurrency.Session
	mutex   *concurrency.Mutex
}

func (h etcdHold) Token() int64 { return h.mutex.Header().Revision }
func (h etcdHold) Err() error   { return sessionErr(h.session) }

func (h etcdHold) Unlock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, unlockTimeout)
	defer cancel()
	if err := h.mutex.Unlock(ctx); err != nil {
		_ = h.session.Close()
		return err
	}
	select {
	case h.client.idle <- h.session:
		return nil
	default:
		return h.session.Close()
	}
}
