package safety

import (
	"time"

	"github.com/quorate/quorate/clock"
)

// Settings are those of a client that the rules go by.
type Settings struct {
	MaxTTL  time.Duration
	Drift   clock.Drift
	Masters int           // how many the client lists
	Lag     time.Duration // of every address, if the user has stated it
}
