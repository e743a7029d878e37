package failover

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// mockSentinel names whichever server a test says. Real Sentinels would also promote and demote
// servers, at moments of their own, and all clients would see that at once.
type mockSentinel struct {
	listener net.Listener
	named    atomic.Pointer[string]
}

// startMockSentinel must come before its client, whose closing ends the mock's goroutines.
func startMockSentinel(t *testing.T) *mockSentinel {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &mockSentinel{listener: listener}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { s.serve(conn) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		serving.Wait()
	})
	return s
}

func (s *mockSentinel) url() string {
	return "redis+sentinel://" + s.listener.Addr().String() + "?master_name=mock"
}

func (s *mockSentinel) name(addr string) { s.named.Store(&addr) }

func (s *mockSentinel) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	requests := bufio.NewReader(conn)
	for {
		command, err := readCommand(requests)
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, s.answer(command)) // the next read fails too
	}
}

// readCommand returns the words of a command, none of which may have a space.
func readCommand(requests io.Reader) (command string, err error) {
	var count, length int
	_, err = fmt.Fscanf(requests, "*%d\n", &count)
	words := make([]string, count)
	for i := 0; i < count && err == nil; i++ {
		_, err = fmt.Fscanf(requests, "$%d\n%s\n", &length, &words[i])
	}
	return strings.Join(words, " "), err
}

func (s *mockSentinel) answer(command string) string {
	switch command {
	case "sentinel myid":
		return "+mock\r\n"
	case "sentinel get-master-addr-by-name mock":
		host, port, _ := net.SplitHostPort(*s.named.Load())
		return fmt.Sprintf("*2\r\n+%s\r\n+%s\r\n", host, port)
	case "sentinel master mock":
		return "*2\r\n+quorum\r\n+1\r\n"
	case "sentinel sentinels mock":
		return "*0\r\n"
	}
	return "-ERR unknown command\r\n"
}
