package master

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/server"
)

// maxPeers bounds the Sentinels or Cluster nodes that are asked: Redis advises
// against more nodes than this.
const maxPeers = 1000

// peers are the servers that can be asked about a master, such as its Sentinels, with a client for each.
type peers struct {
	master  *Master
	connect func(addr string) *redis.Client

	mu      sync.Mutex
	clients map[string]*peer
}

type peer struct {
	client *redis.Client
	usedAt time.Time
}

// forgetPeerAfter closes the clients of servers that have left the group.
const forgetPeerAfter = time.Minute

func newPeers(m *Master, connect func(addr string) *redis.Client) *peers {
	p := &peers{master: m, connect: connect, clients: map[string]*peer{}}
	m.peers = append(m.peers, p)
	return p
}

func (p *peers) client(addr string) *redis.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[addr] == nil {
		p.clients[addr] = &peer{client: p.connect(addr)}
	}
	p.clients[addr].usedAt = time.Now()
	return p.clients[addr].client
}

// keep takes over a client that is connected already, in place of any under that name.
func (p *peers) keep(name string, client *redis.Client) {
	p.forget(forgetPeerAfter)
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.clients[name]; old != nil {
		_ = old.client.Close() // fails only the second time
	}
	p.clients[name] = &peer{client, time.Now()}
}

// kept returns the client under a name, or nil.
func (p *peers) kept(name string) *redis.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if found := p.clients[name]; found != nil {
		return found.client
	}
	return nil
}

// disconnect has the next question to an address go out on a new connection.
func (p *peers) disconnect(addr string) { p.close(func(at string, _ *peer) bool { return at == addr }) }

func (p *peers) forget(unusedFor time.Duration) {
	p.close(func(_ string, peer *peer) bool { return time.Since(peer.usedAt) >= unusedFor })
}

func (p *peers) close(unwanted func(addr string, peer *peer) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, peer := range p.clients {
		if unwanted(addr, peer) {
			_ = peer.client.Close() // fails only the second time
			delete(p.clients, addr)
		}
	}
}

// askPeers asks the peers at addrs in parallel, and every further peer that one of
// them names. After each answer, patience says how long to wait for the next. It
// returns the answers by address, and a failure if there was one.
func askPeers[A sentinelView | clusterView](
	p *peers, addrs []string,
	ask func(ctx context.Context, client *redis.Client, addr string) (answer A, others []string, err error),
	patience func(map[string]A) time.Duration,
) (answers map[string]A, failure error) {
	type result struct {
		addr   string
		answer A
		others []string
		err    error
	}
	ctx, stop := context.WithCancel(p.master.Ctx)
	defer stop()
	defer p.forget(forgetPeerAfter)
	results, asked, open := make(chan result), map[string]bool{}, 0
	for answers = map[string]A{}; ctx.Err() == nil; open-- {
		for _, addr := range addrs {
			if asked[addr] || len(asked) == maxPeers {
				continue
			}
			client := p.client(addr)
			asked[addr], open = true, open+1
			p.master.Running.Go(func() {
				r := result{addr: addr}
				r.answer, r.others, r.err = ask(p.master.Ctx, client, addr)
				select {
				case results <- r:
				case <-ctx.Done():
				}
			})
		}
		wait := patience(answers)
		if open == 0 || wait == 0 {
			break
		}
		select {
		case <-time.After(wait):
			return answers, failure
		case r := <-results:
			addrs = r.others
			if r.err == nil {
				answers[r.addr] = r.answer
			} else if server.IsReply(r.err) {
				failure = fmt.Errorf("%s: %w", r.addr, server.Explain(r.err))
			} else if faults.IsConfig(r.err) {
				failure = fmt.Errorf("%s: %w", r.addr, r.err)
			} else {
				failure = cmp.Or(failure, fmt.Errorf("%s: %w", r.addr, r.err))
			}
		case <-ctx.Done():
			return answers, server.ErrStopped
		}
	}
	return answers, failure
}
