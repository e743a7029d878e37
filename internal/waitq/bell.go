package waitq

import (
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

// Bells routes the masters' wake-ups to the waiters they are meant for. The zero
// value is ready.
type Bells struct {
	mu    sync.Mutex
	bells map[master.ID]*Bell
	// A bell is hung only once its waiter has been refused, and a wake-up may come
	// before the refusal. So the last ones that found no bell are kept.
	strays     [128]master.Wake
	strayCount atomic.Uint64 // grows under mu
}

// Mark returns the present moment, for Hang.
func (bs *Bells) Mark() uint64 { return bs.strayCount.Load() }

// Bell collects one waiter's wake-ups.
type Bell struct {
	rung    chan struct{}
	masters atomic.Uint64
	slot    atomic.Int32 // one more than a slot that came free; 0 for none
}

// Hang makes bell ring for a ticket's wake-ups from a Mark on, until Remove.
func (bs *Bells) Hang(ticket master.ID, bell *Bell, mark uint64) {
	bell.rung = make(chan struct{}, 1)
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.bells == nil {
		bs.bells = map[master.ID]*Bell{}
	}
	bs.bells[ticket] = bell
	const kept = uint64(len(bs.strays))
	count := bs.strayCount.Load()
	for n := count - min(count-mark, kept); n < count; n++ {
		if wake := bs.strays[n%kept]; wake.All || wake.Ticket == ticket {
			bell.ring(wake)
		}
	}
}

// Remove forgets a ticket's bell.
func (bs *Bells) Remove(ticket master.ID) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	delete(bs.bells, ticket)
}

// Ring delivers a wake-up. It never blocks.
func (bs *Bells) Ring(wake master.Wake) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if wake.All {
		for _, bell := range bs.bells {
			bell.ring(wake)
		}
	} else if bell := bs.bells[wake.Ticket]; bell != nil {
		bell.ring(wake)
		return
	}
	bs.strays[(bs.strayCount.Add(1)-1)%uint64(len(bs.strays))] = wake
}

func (b *Bell) ring(wake master.Wake) {
	if wake.Slot >= 0 {
		b.slot.Store(int32(wake.Slot) + 1)
	}
	b.masters.Or(uint64(quorum.Of(wake.Master)))
	select {
	case b.rung <- struct{}{}:
	default:
	}
}

// Rung signals that Masters may have grown.
func (b *Bell) Rung() <-chan struct{} { return b.rung }

// Masters returns the masters that have rung since Reset.
func (b *Bell) Masters() quorum.Set { return quorum.Set(b.masters.Load()) }

// Reset forgets the wake-ups so far, and returns the last slot that one of them
// said was free, or -1.
func (b *Bell) Reset() (slot int) {
	b.masters.Store(0)
	return int(b.slot.Swap(0)) - 1
}
