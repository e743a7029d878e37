package sim

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// journal is what has happened in a world, a line for each event.
type journal struct {
	mu    sync.Mutex
	lines strings.Builder
}

// Logf adds a line to the journal, with the time as package history prints it.
func (w *World) Logf(format string, args ...any) {
	line := time.Now().Format("15:04:05.000000 ") + fmt.Sprintf(format, args...) + "\n"
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	w.journal.lines.WriteString(line)
}

// Journal returns every fault so far, the clients' logs, and what Logf has added.
func (w *World) Journal() string {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	return w.journal.lines.String()
}

// logger returns a logger that writes to the journal.
func (c *Client) logger() *slog.Logger {
	dropTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	return slog.New(slog.NewTextHandler(clientLog{c}, &slog.HandlerOptions{ReplaceAttr: dropTime}))
}

type clientLog struct{ client *Client }

func (l clientLog) Write(line []byte) (int, error) {
	l.client.world.Logf("%v logs %s", l.client, strings.TrimSpace(string(line)))
	return len(line), nil
}
