// Package sim runs the real client, go-redis and the real Lua in virtual time, over
// a network in memory. It opens no socket. Waiting costs next to nothing, and a
// loaded machine changes no timing.
//
//	sim.Run(t, sim.Config{Masters: 3}, func(t *testing.T, w *sim.World) {
//		client, master := w.ReadyClient("a"), w.Masters()[0]
//		client.Link(master).AfterScript("name", master.Server().Restart)
//		lease, err := client.Lock(t.Context(), "name")
//		...
//	})
//
// A [Master] is an address, a [Server] is what it leads to, and a [Link] is the network
// between one [Client] and one address. Servers replicate as Redis 7 does, and
// know only the commands that the client uses.
// Real ones remain the evidence for INFO, ACLs, eviction, what Sentinels decide, and
// Cluster. All clients share one true clock, so none drifts or is suspended.
//
// The scripted tests of waiters, wake-ups, renewal, HoldAtLeast, reclaims and proofs share
// the helpers in scene_test.go.
//
// Package search goes through short sequences of faults in small worlds.
//
// TestRandomRuns takes every kind of lock under faults that the docs promise to
// survive, and checks exclusion, tokens, order and progress:
//
//	go test ./internal/testbed/sim                                    # the first few seeds
//	go test ./internal/testbed/sim -run Random -timeout 0 -sim.for 20m  # new seeds, for that long
//	go test ./internal/testbed/sim -run Random -sim.seed 7 -count 20  # one seed; -v prints its journal
//
// A seed fixes the masters, their clocks, the faults and what each worker asks for.
// It cannot fix the client's own random pauses, or which goroutine runs first within
// an instant. So a failure prints its whole journal, and may need -count to recur.
package sim
