package main

import (
	"fmt"
	"strings"
	"time"
)

// result is one cell of the table.
type result struct {
	sent, failed int           // requests
	stall        time.Duration // the longest time with no new lock
	recovered    bool          // requests were being served at the end
	survived     bool          // the job had its lock to itself throughout
	twoHolders   bool          // a rival got that lock while the job believed that it held it
	overlaps     int           // races of a rolling deploy in which both clients held the lock at once
}

func (r result) String() string {
	text := fmt.Sprintf("%d of %d failed, stall %.2f s", r.failed, r.sent, r.stall.Seconds())
	if !r.recovered {
		text += ", **still failing at the end**"
	}
	if r.overlaps > 0 {
		text += fmt.Sprintf(", **two holders in %d of %d races**", r.overlaps, races)
	}
	switch {
	case r.twoHolders:
		return text + ", job lost, **two holders**"
	case r.survived:
		return text + ", job kept"
	}
	return text + ", job lost"
}

// table is Markdown, with a row for each event and a column for each lock.
func table(s settings, rows [][]string) string {
	var text strings.Builder
	text.WriteString("| Event |")
	for _, lock := range s.locks {
		fmt.Fprintf(&text, " %s |", lock)
	}
	fmt.Fprintf(&text, "\n|---|%s\n", strings.Repeat("---|", len(s.locks)))
	for i, e := range s.events {
		fmt.Fprintf(&text, "| `%s`: %s | %s |\n", e.name, e.about, strings.Join(rows[i], " | "))
	}
	return text.String()
}
