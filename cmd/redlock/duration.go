package main

import (
	"errors"
	"strings"
	"time"
)

// duration is a flag's value: seconds, as flock takes them, or a Go duration.
type duration struct {
	value time.Duration
	given bool
}

func (d *duration) Set(text string) error {
	text = strings.ToLower(withoutSpaces(text))
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 {
		return errors.New("give seconds, such as 2.5, or a duration, such as 500ms or 1h30m")
	}
	*d = duration{value: value, given: true}
	return nil
}

func (d *duration) String() string {
	if d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (*duration) Type() string { return "duration" }

// brief rounds a duration to what is worth reading.
func brief(d time.Duration) time.Duration {
	switch size := d.Abs(); {
	case size >= time.Minute:
		return d.Round(time.Second)
	case size >= time.Second:
		return d.Round(100 * time.Millisecond)
	case size >= time.Millisecond:
		return d.Round(time.Millisecond)
	default:
		return d.Round(10 * time.Microsecond)
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
