package compat

import (
	"testing"

	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

func TestSizeOfTheListBindsBoth(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 3)
		listing := func(n int) *client {
			return second.open(t, driver.Config{Masters: config.Masters[:n], MaxTTL: config.MaxTTL})
		}
		holder := first.open(t, config)
		lease := holder.lock(exclusive)
		listing(1).fails(redlock.ErrConfig, "TryLock", exclusive)

		two := listing(2)
		two.fails(redlock.ErrHeld, "TryLock", exclusive)
		holder.do("Unlock", lease)
		two.lock(exclusive)
		holder.fails(redlock.ErrHeld, "TryLock", exclusive)
	})
}
