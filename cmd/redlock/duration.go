package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// longUnits are those that Go's durations lack. A day is always 24 hours, whatever the clocks do.
var longUnits = map[byte]time.Duration{'d': day, 'w': week}

var inLongUnit = regexp.MustCompile(`[0-9.]+[dw]`)

// inHours rewrites a match of inLongUnit. It leaves a malformed number for time.ParseDuration to refuse.
func inHours(text string) string {
	last := len(text) - 1
	number, err := strconv.ParseFloat(text[:last], 64)
	if err != nil {
		return text
	}
	return fmt.Sprintf("%.9fh", number*longUnits[text[last]].Hours())
}

// duration is a flag's value: seconds, as flock takes them, or a Go duration that may also have days and weeks.
type duration struct {
	value time.Duration
	given bool
}

func (d *duration) Set(text string) error {
	text = strings.ToLower(withoutSpaces(text))
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	value, err := time.ParseDuration(inLongUnit.ReplaceAllStringFunc(text, inHours))
	if err != nil || value < 0 {
		return errors.New("give seconds, such as 2.5, or a duration in the units ms, s, m, h, d and w, such as 500ms or 1d12h")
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
