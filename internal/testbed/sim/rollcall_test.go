package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// These tests show that only one server of a group votes, whatever the routes do.

const (
	window = 4 * time.Second
	// lookUp is time enough for a client that is in use to call the roll.
	lookUp = 2 * time.Second
)

// group is a scene with one master at a plain address.
type group struct {
	*scene
	master   *sim.Master
	old      *sim.Server
	replicas []*sim.Server
}

func runGroup(t *testing.T, size int, script func(*testing.T, group)) {
	t.Helper()
	runSceneIn(t, sim.Config{Masters: 1, MaxTTL: defaultMaxTTL, GroupSize: size, Uptime: time.Hour}, func(t *testing.T, s *scene) {
		script(t, group{s, s.Masters()[0], s.server(0), s.server(0).Replicas()})
	})
}

// depose cuts the primary off, and promotes the first replica. The stale clients never see that.
func (g group) depose(stale ...*sim.Client) (heir *sim.Server) {
	g.old.Isolate()
	heir = g.replicas[0]
	heir.Promote()
	for _, replica := range g.replicas[1:] {
		replica.Follow(heir)
	}
	lags := sim.Lags{}
	for _, client := range stale {
		lags[client] = sim.Never
	}
	g.master.MoveTo(heir, lags)
	return heir
}

// clientOf returns a new client whose route leads to one server for good.
func (g group) clientOf(server *sim.Server, opts ...redlock.Option) *sim.Client {
	g.clients++
	client := g.NewClient(fmt.Sprint("routed", g.clients), opts...)
	client.Link(g.master).RouteTo(server)
	return client
}

// holdOnHeir deposes the primary, and returns a lease that only the heir knows of.
func (g group) holdOnHeir(stale ...*sim.Client) *redlock.Lease {
	g.client().Close() // it counts the group
	return g.lock(g.clientOf(g.depose(stale...)), job)
}

func TestHolderThatIsCutOffWithItsPrimaryStops(t *testing.T) {
	for size := 2; size <= 5; size++ {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			runGroup(t, size, func(_ *testing.T, g group) {
				holder := g.client()
				lease := g.lock(holder, job)
				g.depose(holder)
				g.challenge(g.NewClient("rival"), lease).requireWinsAlone()
			})
		})
	}
}

func TestPrimaryThatKeepsAMinorityOfItsReplicasStops(t *testing.T) {
	runGroup(t, 5, func(_ *testing.T, g group) {
		holder := g.client()
		lease := g.lock(holder, job)
		heir := g.replicas[0]
		heir.Promote()
		g.replicas[1].Follow(heir)
		g.replicas[2].Follow(heir)
		g.challenge(g.clientOf(heir), lease).requireWinsAlone()
	})
}

func TestDeposedPrimaryDoesNotTakeItselfForALoneServer(t *testing.T) {
	for name, forget := range map[string]func(*sim.Server){
		"its replicas time out":     func(*sim.Server) { time.Sleep(2 * time.Minute) },
		"it restarts from its disk": func(old *sim.Server) { old.RestartFrom(old.Snapshot()) },
	} {
		t.Run(name, func(t *testing.T) {
			runGroup(t, 2, func(_ *testing.T, g group) {
				lease := g.holdOnHeir()
				forget(g.old)
				g.challenge(g.clientOf(g.old), lease).requireFails()
			})
		})
	}
}

func TestClientRemembersTheSizeForAPrimaryThatForgets(t *testing.T) {
	runGroup(t, 2, func(_ *testing.T, g group) {
		rival := g.client()
		lease := g.holdOnHeir(rival)
		g.old.Restart()
		g.challenge(rival, lease).requireFails()
	})
}

// The primary of a pair is demoted for a moment, while its replica goes on alone.
func TestPredecessorThatIsPromotedAgainDoesNotGoOnAlone(t *testing.T) {
	runGroup(t, 2, func(_ *testing.T, g group) {
		g.client().Close()
		g.old.FailOverTo(g.replicas[0])
		g.replicas[0].Set("any write", time.Second) // by which the old primary shows that it has been a replica
		time.Sleep(moment)
		g.old.Isolate()
		lease := g.lock(g.clientOf(g.replicas[0]), job)
		g.old.Promote()
		g.challenge(g.clientOf(g.old), lease).requireFails()
	})
}

// The new replica has the record, but has not answered a roll call, so the heir is still alone.
func TestReplicaOfAnHeirThatIsAloneDoesNotGoOnAloneToo(t *testing.T) {
	runGroup(t, 2, func(_ *testing.T, g group) {
		next := g.NewLoneServer()
		lease := g.holdOnHeir()
		time.Sleep(lookUp)
		next.Follow(g.replicas[0])
		next.Promote()
		g.challenge(g.clientOf(next), lease).requireFails()
	})
}

func TestHeirStopsGoingOnAloneOnceAReplicaAnswers(t *testing.T) {
	runGroup(t, 2, func(_ *testing.T, g group) {
		lease := g.holdOnHeir()
		g.old.Rejoin()
		g.old.Follow(g.replicas[0])
		time.Sleep(lookUp)
		g.old.Promote()
		g.challenge(g.clientOf(g.old), lease).requireWinsAlone()
	})
}

// failBack has the replicas return to the old primary, whose ledger still looks valid.
func (g group) failBack() {
	g.old.Rejoin()
	for _, replica := range g.replicas {
		replica.Follow(g.old)
	}
}

func TestReplicasThatReturnFromAnHeirRestartTheQuarantine(t *testing.T) {
	for size := 2; size <= 3; size++ {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			runGroup(t, size, func(_ *testing.T, g group) {
				lease := g.holdOnHeir()
				g.failBack()
				g.challenge(g.clientOf(g.old), lease).requireWinsAlone()
			})
		})
	}
}

func TestReplicaThatReturnsDuringARollCallRestartsTheQuarantine(t *testing.T) {
	runGroup(t, 2, func(_ *testing.T, g group) {
		lease := g.holdOnHeir()
		rival := g.clientOf(g.old)
		rival.Link(g.master).AfterScript(ledgerKey, func() { time.AfterFunc(5*moment, g.failBack) })
		g.challenge(rival, lease).requireWinsAlone()
	})
}

func TestReplicaThatReattachesAtOnceCostsNothing(t *testing.T) {
	runGroup(t, 2, func(t *testing.T, g group) {
		client := g.client()
		lease := g.lock(client, job)
		g.replicas[0].Reattach()
		time.Sleep(window)
		require.NoError(t, g.try(client, "other"))
		require.NoError(t, lease.Err())
	})
}

// A client with a stated lag calls no roll, and so stamps a server that cannot vote yet.
func TestQuarantineFromBeforeTheFirstRollCallStartsAgain(t *testing.T) {
	runGroup(t, 3, func(t *testing.T, g group) {
		lease := g.lock(g.client(), job)
		heir := g.replicas[0]
		heir.Promote()
		early := g.clientOf(heir, redlock.WithAddressLag(moment))
		require.ErrorIs(t, g.try(early, job), redlock.ErrNoQuorum)
		early.Close()

		time.Sleep(defaultMaxTTL + window)
		g.replicas[1].Follow(heir)
		g.challenge(g.clientOf(heir), lease).requireWinsAlone()
	})
}

// The rival's look-up of the old primary outlasts the holder's vote there.
func TestNoReclaimCountsWhileThePredecessorMayVote(t *testing.T) {
	runGroup(t, 2, func(_ *testing.T, g group) {
		holder := g.client()
		lease := g.lock(holder, job, redlock.TTL(1200*time.Millisecond))
		rival := g.client()
		g.depose(rival)
		reconnect(holder)
		g.challenge(rival, lease).requireWinsAlone()
	})
}

func TestPredecessorMayGrantAWholeLeaseAtTheEndOfTheWindow(t *testing.T) {
	const lag = 6 * time.Second
	runGroup(t, 2, func(t *testing.T, g group) {
		holder := g.client(redlock.WithAddressLag(lag))
		g.replicas[0].Promote()
		g.master.MoveTo(g.replicas[0], sim.Lags{holder: lag})
		rival := g.NewClient("rival") // it finds the lag in the record
		require.ErrorIs(t, g.try(rival, job), redlock.ErrNoQuorum)
		time.Sleep(lag - moment)
		lease := g.lock(holder, job, redlock.ManualRenewal())
		holder.Reach() // or it would meet the heir, and lengthen the quarantine itself
		g.challenge(rival, lease).requireWinsAlone()
	})
}

// The heir keeps the record of three servers, so it needs an operator once both others are gone.
func TestLoweringTheSizeRestartsTheQuarantine(t *testing.T) {
	runGroup(t, 3, func(t *testing.T, g group) {
		lease := g.holdOnHeir()
		for _, replica := range g.replicas {
			replica.Stop()
		}
		time.Sleep(time.Second)
		g.old.Rejoin()
		operator := g.clientOf(g.old)
		require.NoError(t, operator.SetServers(g.context(), 1))
		g.challenge(operator, lease).requireWinsAlone()
	})
}

// The holder's DNS leads to the old group for 29 s more.
func TestFailoverInANewGroupAtAHostName(t *testing.T) {
	for name, firstContact := range map[string]func(*scene, *sim.Client){
		"after its stamp":  func(s *scene, c *sim.Client) { require.Error(s.t, s.try(c, job)) },
		"before its stamp": func(s *scene, c *sim.Client) { _, _ = c.Inspect(s.context(), job) }, // it only calls the roll
	} {
		t.Run(name, func(t *testing.T) {
			config := loneWithReplicas
			config.HostNames = true
			runSceneIn(t, config, func(_ *testing.T, s *scene) {
				master, next, holder := s.Masters()[0], s.NewServer(), s.client()
				lease := s.lock(holder, job)
				late := sim.Lags{holder: hostNameLag - time.Second}
				time.Sleep(time.Minute)
				master.MoveTo(next, late)
				first := s.NewClient("first")
				firstContact(s, first)
				first.Close()

				master.MoveTo(next.FailOver(), late)
				time.AfterFunc(late[holder], holder.Links()[0].Cut)
				rival := s.NewClient("rival")
				s.challenge(rival, lease).requireFails()
				s.challenge(rival, lease).requireWinsAlone()
			})
		})
	}
}

// The idle client has not looked since the address left its server. When it does, it can make no new
// connection, and its open one still leads to the old server.
func TestOpenConnectionDoesNotConfirmAServerThatWasNamedLongAgo(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		idle, old := s.client(), s.server(0)
		s.Masters()[0].MoveTo(s.NewLoneServer(), nil)
		lease := s.lock(s.NewClient("holder"), job)
		time.Sleep(window)
		// The failed dial names the old IP address, as it does when that address itself has moved.
		idle.Link(s.Masters()[0]).RouteTo(old)
		idle.Link(s.Masters()[0]).RefuseConnections()
		require.ErrorIs(t, s.try(idle, job), redlock.ErrNoQuorum)
		require.NoError(t, lease.Err())
	})
}

// The idle client has not looked since the address left its server. When it does, the new
// group is in a planned failover, and the address still leads to the primary that was demoted.
func TestReplicaOfANewGroupDoesNotConfirmAServerThatWasNamedLongAgo(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		idle, next := s.client(), s.NewLoneServer()
		next.AddReplica()
		s.Masters()[0].MoveTo(next, nil)
		lease := s.lock(s.NewClient("holder"), job)
		time.Sleep(window)
		next.FailOver()
		require.ErrorIs(t, s.try(idle, job), redlock.ErrNoQuorum)
		require.NoError(t, lease.Err())
	})
}
