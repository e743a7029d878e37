package server

import (
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// witness is the part of a lane that knows who the server is, and what this client has seen
// of it. It turns each script's output into the View by which the replies are judged.
type witness struct {
	shared *Shared

	identity atomic.Pointer[safety.Identity] // nil after any failure, until read anew
	lastMet  atomic.Pointer[safety.Identity] // never nil
	// admitted is the server last met, if it was seen admitted and no other can have been since.
	admitted  atomic.Pointer[safety.Identity]
	heard     LastTime     // when the last reply came
	offset    atomic.Int64 // of the server's clock; 0 if unknown
	lastReply lastReply

	// Only the lane's goroutine touches the rest.
	trust       safety.Trust
	clock       clock.Tracker
	view        *View        // of the last reply
	refusal     error        // of writes, as of the last probe
	identified  time.Time    // when it last found this server, after another or none
	predecessor *Predecessor // of a promoted server, if this client knew it
}

// begin takes over what the lane before this one knew, if there was one.
func (w *witness) begin(s *Shared, o LaneOptions) {
	w.shared, w.trust.LastHeard = s, time.Now()
	w.lastMet.Store(&safety.Identity{})
	if o.Follows == nil {
		return
	}
	before := &o.Follows.witness
	w.lastMet.Store(before.lastMet.Load())
	w.heard.at.Store(before.heard.at.Load())
	w.admitted.Store(before.admitted.Load())
	// The new lane may reach the same server, as when a borrowed client's pool is full. A step of
	// its clock must then still count, whether the old lane has seen it or this one is about to. The same
	// goes for a move of the address, so the trust is taken in one piece, with the server that it last met.
	_, w.clock, w.trust = before.lastReply.load()
	w.trust.LastHeard = time.Now()
	w.passOn()
}

// passOn keeps the clock and the trust for the next lane, which may follow before this one has another reply.
// Until that reply there is no view, and so no hand-off counts.
func (w *witness) passOn() { w.lastReply.store(nil, w.clock, w.trust) }

// meet takes an identity that has just been read.
func (w *witness) meet(id *safety.Identity) {
	s, now := w.shared, time.Now()
	if known := w.identity.Load(); known == nil || known.Marker() != id.Marker() {
		w.identified = now
	}
	// Reclaims are easier on a server that this client has seen admitted all along. After MaxTTL without a
	// reply, another server may have had the address and voted in between, so even the same one counts as new.
	if !w.sawAdmitted(id) || !w.heard.Within(s.MaxTTL) {
		w.admitted.Store(nil)
	}
	if id.RunID != w.lastMet.Load().RunID {
		w.clock = clock.Tracker{}
		w.passOn()
	}
	w.lastMet.Store(id)
	w.identity.Store(id)
}

// noteMaster tells the client's trust which server stands for the master. In a group with roll calls, a server
// that no look-up has named has given this client no vote. It is left out, or meeting a stray one would make
// the client distrust the real primary afterwards.
func (w *witness) noteMaster(id *safety.Identity, named *safety.LookUp) {
	s := w.shared
	if id == w.trust.Server || !named.Names(id) && s.Topology.CallsRoll() && s.Servers() > 1 {
		return
	}
	w.trust.Meet(id, &s.Settings)
}

// doubt has the identity read anew before the next call.
func (w *witness) doubt() { w.identity.Store(nil) }

// lose notes that no server answers.
func (w *witness) lose() {
	w.doubt()
	w.offset.Store(0)
}

func (w *witness) sawAdmitted(id *safety.Identity) bool {
	admitted := w.admitted.Load()
	return admitted != nil && admitted.Marker() == id.Marker()
}

// hear takes the output of a script that the server with this identity has run, and returns the view for the
// script's replies. It also records what the output shows: a sample of the clock, any step, and a sighting.
func (w *witness) hear(id *safety.Identity, output ledger.Output, looked lookUpOutcome, sent, received time.Time) (*View, error) {
	s := w.shared
	w.noteMaster(id, looked.last)
	var view View
	view.Server, view.Refusal, view.Movable = id, w.refusal, s.Movable && !id.Unread
	view.LookUp, view.LookUpFailure = looked.last, looked.failure
	view.LookUpOld = looked.last.OlderThan(safety.ConfirmedFor, received)
	view.Distrust = w.checkClock(time.Duration(output.Time)*time.Microsecond, sent, received)
	var err error
	view.State, err = ledger.ParseOutputState(output.State, s.MaxTTL)
	if err != nil {
		return nil, err
	}
	w.trust.AllowForSteps(&view.View, sent, received, &s.Settings)
	if view.Notes != "" && view.OtherList == 0 {
		view.OtherList = s.Roster.RuledOutBy(s.Index, view.Notes)
	}
	if view.Standing != ledger.Admitted {
		view.Arrival = w.arrival(id, received)
		view.Forgetting = safety.ForgettingOf(&s.Settings, view.State, received, w.identified, w.sawAdmitted(id))
		view.Predecessor = w.predecessorOf(view, received)
		view.Provable = view.mayBeProven()
		view.Reason = w.reasonFor(&view, received)
	}
	w.record(view, received)
	return w.view, nil
}

// record keeps a view. A busy lane sees the same again and again, and then allocates nothing.
func (w *witness) record(view View, received time.Time) {
	changed := w.view == nil || *w.view != view
	if changed {
		w.view = new(view)
	}
	w.lastReply.store(w.view, w.clock, w.trust)
	w.heard.Set(received)
	if !changed || !view.SeenAdmitted() {
		return
	}
	if view.Server.Marker() == w.lastMet.Load().Marker() { // a batch in flight may be of the last server
		w.admitted.Store(view.Server)
	}
	w.shared.lastAdmitted.Store(w.view)
	w.shared.sightings.note(w.view, w.clock)
}

func (w *witness) arrival(id *safety.Identity, now time.Time) safety.Arrival {
	displacing := w.shared.Displacing.Load()
	return safety.Arrival{
		HostName: w.shared.HostName, LongRunning: now.Sub(id.Started) > safety.HostNameLag,
		Displacing: displacing != nil && displacing.RunID == id.RunID && !w.sawAdmitted(id),
	}
}
