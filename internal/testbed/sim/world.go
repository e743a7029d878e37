package sim

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// Config describes a world. Only Masters must be set.
type Config struct {
	Masters int
	Seed    uint64
	// MaxTTL is that of every client that is not given another. The default is 1 s.
	MaxTTL time.Duration
	// Replicated gives every master a replica, and so every server that NewServer starts.
	Replicated bool
	// GroupSize is how many servers such a group has, with its master. Above 1, it implies Replicated.
	GroupSize int
	// Uptime is how long the masters have been running when the world begins.
	Uptime time.Duration
	// HostNames gives the masters host names, in place of IP addresses.
	HostNames bool
	// Sentinels makes each master a group under Sentinels, in place of an address; see sentinel.go.
	Sentinels bool
	// PageSize, if set, is the most fields that HSCAN gives at once. Its COUNT is only a hint.
	PageSize int
}

// World is some masters, their clients and the network between them. All methods
// in this package are safe for concurrent use.
type World struct {
	t       *testing.T
	config  Config
	began   time.Time
	masters []*Master // those that a client lists, unless it is given others
	journal journal

	// mu guards the rest, and the state of every master, server, link and connection.
	// Nothing waits under it, as time stands still while a goroutine waits for a mutex.
	mu        sync.Mutex
	clients   []*Client
	servers   []*Server
	addresses int // made so far
	replIDs   int // the same
	lua       *interpreter
	decide    func(Script) Fate // may be nil
}

var silenceGoRedis = sync.OnceFunc(logging.Disable)

// Run calls scenario in a new world, and prints the world's journal if the test
// fails. The test must not be parallel, as the seed also governs crypto/rand.
func Run(t *testing.T, config Config, scenario func(*testing.T, *World)) {
	t.Helper()
	silenceGoRedis()
	cryptotest.SetGlobalRandom(t, config.Seed)
	if config.MaxTTL == 0 {
		config.MaxTTL = time.Second
	}
	if config.Replicated {
		config.GroupSize = max(config.GroupSize, 2)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &World{t: t, config: config, began: time.Now(), lua: newInterpreter()}
		for range config.Masters {
			w.masters = append(w.masters, w.NewMaster(w.newGroup(config.Uptime)))
		}
		t.Cleanup(w.end)
		w.Logf("%+v", config)
		scenario(t, w)
	})
}

func (w *World) end() {
	for _, client := range w.Clients() {
		client.Close()
	}
	time.Sleep(time.Minute) // for the last timeouts, which a bubble must not end before
	if w.t.Failed() {
		w.t.Logf("journal:\n%s", w.Journal())
	}
}

// after calls act under the world's mutex, once d has passed.
func (w *World) after(d time.Duration, act func()) {
	time.AfterFunc(d, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		act()
	})
}

// Masters returns the masters that the world began with, in the order in which NewClient lists them.
func (w *World) Masters() []*Master { return slices.Clone(w.masters) }

// Clients returns the clients that have not been closed.
func (w *World) Clients() []*Client {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.clients), func(c *Client) bool { return c.closed })
}

// Dice returns random numbers that depend only on the seed and the purpose, so that
// one goroutine's draws do not shift another's. They are for one goroutine.
func (w *World) Dice(purpose string) Dice {
	hash := fnv.New64a()
	fmt.Fprint(hash, purpose)
	return Dice{rand.New(rand.NewPCG(w.config.Seed, hash.Sum64()))}
}

// Dice is a seeded source of random numbers.
type Dice struct{ *rand.Rand }

// Between returns a duration from least to most.
func (d Dice) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

// OneIn returns true once in n calls, on average.
func (d Dice) OneIn(n int) bool { return d.IntN(n) == 0 }
