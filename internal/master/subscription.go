package master

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/server"
)

// Waiters and watchers fall back on their timers during these pauses.
const resubscribeAfter, deniedPause = 250 * time.Millisecond, 30 * time.Second

// subscription is to one channel, from its first use until the master stops. A Cluster
// passes messages on to all its nodes, so the server of any one shard will do.
type subscription struct {
	started sync.Once
	shard   atomic.Int32
	live    atomic.Bool
}

// Listen subscribes to this client's wake-ups, if it has not yet.
func (m *Master) Listen(shard int) {
	m.wakeUps.shard.Store(int32(shard))
	m.wakeUps.started.Do(func() {
		m.subscribe(&m.wakeUps, m.Layout.WakeChannel(m.ClientID), func(message string) { m.OnWake(server.ParseWake(m.Index, message)) })
	})
}

// Listening reports whether wake-ups can come.
func (m *Master) Listening() bool { return m.wakeUps.live.Load() }

// Watch subscribes to announcements, if it has not yet.
func (m *Master) Watch(shard int) {
	m.announcements.shard.Store(int32(shard))
	m.announcements.started.Do(func() { m.subscribe(&m.announcements, m.Layout.WatchChannel(), m.OnAnnounce) })
}

func (m *Master) subscribe(s *subscription, channel string, receive func(message string)) {
	m.listener.Go(func() {
		for m.Ctx.Err() == nil {
			l, err := m.topology.lane(int(s.shard.Load()))
			if err == nil && l.Failure() == nil {
				err = l.Subscribe(channel, func(message string) {
					s.live.Store(true)
					receive(message)
				})
			}
			s.live.Store(false)
			pause := resubscribeAfter
			if redis.HasErrorPrefix(err, "NOPERM") {
				pause = deniedPause
			}
			server.Sleep(m.Ctx, pause)
		}
	})
}
