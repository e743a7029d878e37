package compat

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
)

// contender is a client whose goroutines keep making one request.
type contender struct {
	version version
	request driver.Request
}

// Every goroutine goes on until all have had their turns, so one that is starved never finds the
// name quiet. Its Lock then fails at the end of the driver's patience.
func TestNeitherVersionStarvesTheOther(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	const goroutines, turns, longest = 2, 20, time.Minute
	both := driver.Request{Name: nameA, Together: []string{nameB}}
	for name, contenders := range map[string][]contender{
		"one name":                    {{released, exclusive}, {released, exclusive}, {current, exclusive}, {current, exclusive}},
		"the released wants two":      {{released, both}, {current, exclusive}, {current, exclusive}},
		"the released wants either":   {{released, both}, {released, exclusive}, {current, exclusive}},
		"both versions want the pair": {{released, both}, {current, both}, {current, exclusive}},
	} {
		t.Run(name, func(t *testing.T) {
			config := version(released).deploy(t, 3)
			var clients []*client
			for _, c := range contenders {
				clients = append(clients, c.version.open(t, config))
			}
			var unserved, holders atomic.Int64
			unserved.Store(int64(len(contenders) * goroutines))
			var loops sync.WaitGroup
			end := time.Now().Add(longest)
			for i := range len(contenders) * goroutines {
				c, request := clients[i/goroutines], contenders[i/goroutines].request
				loops.Go(func() {
					had := 0
					for unserved.Load() > 0 && time.Now().Before(end) && !t.Failed() {
						lease, err := call[driver.Lease](c, "Lock", request)
						if !assert.NoError(t, err, "contender %d", i/goroutines) {
							return
						}
						assert.EqualValues(t, 1, holders.Add(1))
						time.Sleep(time.Millisecond)
						holders.Add(-1)
						assert.NoError(t, c.try("Unlock", lease))
						if had++; had == turns {
							unserved.Add(-1)
						}
					}
					t.Logf("contender %d had %d turns", i/goroutines, had)
				})
			}
			loops.Wait()
			assert.Zero(t, unserved.Load())
		})
	}
}
