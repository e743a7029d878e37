package waitq

import (
	"sync"

	"github.com/quorate/quorate/internal/server"
)

// Watchers routes announcements to those who watch a key. The zero value is ready.
type Watchers struct {
	// No other mutex is locked under mu.
	mu   sync.Mutex
	keys map[chan struct{}]string
}

// Add returns a channel that signals announcements of a key, until remove is called.
func (all *Watchers) Add(key string) (announced <-chan struct{}, remove func()) {
	signal := make(chan struct{}, 1)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.keys == nil {
		all.keys = map[chan struct{}]string{}
	}
	all.keys[signal] = key
	return signal, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.keys, signal)
	}
}

// Deliver signals the watchers of a key. The empty key signals all of them, for when announcements may
// have been missed. It never blocks.
func (all *Watchers) Deliver(key string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for signal, watched := range all.keys {
		if key == "" || key == watched {
			server.Signal(signal)
		}
	}
}
