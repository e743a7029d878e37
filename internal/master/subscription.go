package master

import (
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/server"
)

// Waiters and watchers fall back on their timers during these pauses.
const resubscribeAfter, deniedPause = 250 * time.Millisecond, 30 * time.Second

// lingerFor spares a client that waits now and then a new subscription each time.
const lingerFor = server.InUseFor * 3 / 4

// subscription is to one channel, while that is wanted. A Cluster passes messages on to all
// its nodes, so the server of any one shard will do.
type subscription struct {
	worker server.Worker
	shard  atomic.Int32
	users  atomic.Int64 // that keep it until they say otherwise
	used   server.LastTime
	live   atomic.Bool
}

func (s *subscription) use(shard int) {
	s.shard.Store(int32(shard))
	s.used.Set(time.Now())
	s.worker.Wake()
}

func (s *subscription) wanted() bool { return s.users.Load() > 0 || s.used.Within(lingerFor) }

func (m *Master) startSubscriptions() {
	m.wakeUps.worker.Start(m.Ctx, &m.listener, func() {
		m.subscribe(&m.wakeUps, m.Layout.WakeChannel(m.ClientID), func(message string) { m.OnWake(server.ParseWake(m.Index, message)) })
	})
	m.announcements.worker.Start(m.Ctx, &m.listener, func() { m.subscribe(&m.announcements, m.Layout.WatchChannel(), m.OnAnnounce) })
}

// Listen subscribes to this client's wake-ups, for lingerFor from now.
func (m *Master) Listen(shard int) { m.wakeUps.use(shard) }

// Listening reports whether wake-ups can come.
func (m *Master) Listening() bool { return m.wakeUps.live.Load() }

// Watch subscribes to announcements, until Unwatch has been called as often.
func (m *Master) Watch(shard int) {
	m.announcements.users.Add(1)
	m.announcements.use(shard)
}

// Unwatch undoes one Watch.
func (m *Master) Unwatch() { m.announcements.users.Add(-1) }

func (m *Master) subscribe(s *subscription, channel string, receive func(message string)) {
	for m.Ctx.Err() == nil && s.wanted() {
		l, err := m.topology.lane(int(s.shard.Load()))
		if err == nil && l.Failure() == nil {
			err = l.Subscribe(channel, s.wanted, func(message string) {
				s.live.Store(true)
				receive(message)
			})
		}
		s.live.Store(false)
		pause := resubscribeAfter
		if redis.HasErrorPrefix(err, "NOPERM") {
			pause = deniedPause
		}
		for end := time.Now().Add(pause); m.Ctx.Err() == nil && s.wanted() && time.Now().Before(end); {
			server.Sleep(m.Ctx, resubscribeAfter)
		}
	}
}
