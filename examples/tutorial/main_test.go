//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

const (
	// asWorker is the variable that makes the test binary run the program.
	asWorker = "TUTORIAL_TEST_WORKER"
	// shortMaxTTL halves the page's waits, and still lets a lease survive a restart on a busy machine.
	shortMaxTTL = 5 * time.Second
	// quarantineAtMost is a little more than the quarantine for shortMaxTTL.
	quarantineAtMost = shortMaxTTL + 1500*time.Millisecond
	patience         = 30 * time.Second
)

func TestMain(m *testing.M) {
	if os.Getenv(asWorker) != "" {
		main()
		return
	}
	m.Run()
}

func TestTheStepsPrintWhatThePageShows(t *testing.T) {
	server := bedtest.Master(t)
	s := &screen{t: t, addr: server.Addr()}

	// A first lock.
	alice := s.start("alice")
	alice.prints(2)

	// A restart. Alice keeps her lease, so Bob goes on waiting after the quarantine.
	require.NoError(t, server.Restart(testbed.Empty))
	bob := s.start("bob")
	bob.prints(1)
	bob.staysSilentFor(quarantineAtMost)
	alice.pressEnter()
	alice.prints(2)
	bob.prints(1)

	// A paused holder.
	require.NoError(t, bob.process.Pause())
	carol := s.start("carol")
	carol.prints(2)
	carol.pressEnter()
	carol.prints(2)
	require.NoError(t, bob.process.Resume())
	bob.pressEnter()
	bob.prints(3)

	shown := strings.ReplaceAll(outputOnThePage(t), "localhost:6400", server.Addr())
	require.Equal(t, withoutNumbers(shown), withoutNumbers(s.text.String()))
}

func outputOnThePage(t *testing.T) string {
	page, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	var output strings.Builder
	for _, block := range regexp.MustCompile("(?s)```text\n(.*?)```").FindAllSubmatch(page, -1) {
		output.Write(block[1])
	}
	return output.String()
}

// withoutNumbers hides the tokens and times, which differ in each run, and the page's line breaks.
func withoutNumbers(output string) string {
	return strings.Join(strings.Fields(regexp.MustCompile(`[0-9][0-9.]*`).ReplaceAllString(output, "N")), " ")
}

// screen collects the workers' output in the order in which the reader looks at it.
type screen struct {
	t    *testing.T
	addr string
	text strings.Builder
}

// terminal is one run of the program.
type terminal struct {
	*screen
	process  *testbed.Child
	keyboard io.Writer
	output   *os.File
	lines    *bufio.Reader
}

func (s *screen) start(worker string) *terminal {
	output, printed, err := os.Pipe()
	require.NoError(s.t, err)
	defer printed.Close()
	s.t.Cleanup(func() { _ = output.Close() })

	cmd := exec.Command(os.Args[0], "-redis", s.addr, "-max-ttl", shortMaxTTL.String(), worker)
	cmd.Env = append(os.Environ(), asWorker+"=yes")
	cmd.Stdout, cmd.Stderr = printed, printed
	keyboard, err := cmd.StdinPipe()
	require.NoError(s.t, err)
	process, err := testbed.Spawn(cmd)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, process.Kill()) })
	return &terminal{screen: s, process: process, keyboard: keyboard, output: output, lines: bufio.NewReader(output)}
}

func (w *terminal) pressEnter() {
	_, err := fmt.Fprintln(w.keyboard)
	require.NoError(w.t, err)
}

func (w *terminal) prints(lines int) {
	w.t.Helper()
	for range lines {
		line, err := w.readLine(patience)
		require.NoError(w.t, err, "after:\n%s", &w.text)
		w.text.WriteString(line)
	}
}

func (w *terminal) staysSilentFor(d time.Duration) {
	w.t.Helper()
	line, err := w.readLine(d)
	require.ErrorIs(w.t, err, os.ErrDeadlineExceeded, "it printed %q", line)
}

func (w *terminal) readLine(within time.Duration) (string, error) {
	require.NoError(w.t, w.output.SetReadDeadline(time.Now().Add(within)))
	return w.lines.ReadString('\n')
}
