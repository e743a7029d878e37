package master

import (
	"errors"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// A look-up can fail on its new connection while the lane's own works: the server is full, its password has
// been changed, or DNS is down. That need not end a lease, so the look-up may be repeated on the open
// connection.
//
// But a new connection also fails when the address has moved to another deployment, which Alice cannot reach or
// which will not have her. If she went on confirming the old server over her open connection, she would renew
// there while Bob wins on the new one. This file tells the two apart.

// confirmOtherwise repeats a failed look-up on the lane's open connection, if that is safe. The look-up began
// at since. If a server said who it was before the failure, reached is its identity.
func (s *single) confirmOtherwise(l *server.Lane, id *safety.Identity, since time.Time, conn connection, reached *safety.Identity, failure error) (safety.LookUp, error) {
	if l.Failure() != nil || reached != nil && reached.RunID == id.RunID {
		return safety.LookUp{}, failure // it is the lane's own server that fails
	}
	if !s.mayAskOnOpenConnection(l, since, conn.last.Load(), reached, failure) {
		return safety.LookUp{}, failure
	}
	var found safety.LookUp
	err := l.LendLink(func(open server.Link) (err error) {
		found, err = s.ask(open, conn)
		return err
	})
	if err != nil || !found.Names(id) {
		return safety.LookUp{}, failure
	}
	found.Since = since
	return found, nil
}

// mayAskOnOpenConnection reports whether nothing about a failed look-up suggests that the address has moved.
// That is so in three cases, which follow in turn.
func (s *single) mayAskOnOpenConnection(l *server.Lane, since time.Time, failed *dialled, reached *safety.Identity, failure error) bool {
	answered := reached != nil || faults.IsConfig(failure) || faults.CauseOf(failure) == faults.CauseServerError
	// A balancer may pick a replica, or one that has restarted as a primary and fails its roll call.
	givesNoVotes := errors.Is(failure, safety.ErrDeposed) || faults.CauseOf(failure) == faults.CauseReplicas
	last, sameRoute := l.LastLookUp(), s.showsNoMove(failed)
	continues := s.CallsRoll() && last.MayBeContinued(s.master.MaxTTL, since)
	// Nobody answered, and the dial went to the usual place. A roll call on the open connection still shows
	// whether the server has been deposed.
	if continues && sameRoute && !answered {
		return true
	}
	// The lane's own server has turned the connection away. It may be turning other clients away too, so its
	// count of refusals says nothing about a dial that went elsewhere. A borrowed client begins with no route
	// to compare.
	mayBeRefusal := reached == nil && failed.addr != "" && (sameRoute || last == nil)
	if mayBeRefusal && s.countsARefusal(l) {
		s.route.Store(failed)
		return true
	}
	if answered {
		s.route.Store(nil)
	}
	// Another server of the same group answered, which gives no votes. It must share the lane's history,
	// because a server of another deployment could fail in the same way, and would show that the address has
	// moved.
	return continues && givesNoVotes && l.LastMet().SharesHistoryWith(reached)
}

// showsNoMove reports whether a dial went where the last good one did, or nowhere, and no other
// server has answered since. If the address has moved all the same, this client's route is stale.
func (s *single) showsNoMove(failed *dialled) bool {
	route := s.route.Load()
	return route != nil && (failed.unresolved || failed.peer == route.peer)
}

// countsARefusal tries another connection, and sees whether the lane's server counts a refusal
// just then, as when it is full or its password has been changed. If it does, it is the server that
// new connections reach. That is also so if it takes the connection after all.
func (s *single) countsARefusal(l *server.Lane) bool {
	refusals := func() (count int64, err error) {
		err = l.LendLink(func(open server.Link) error {
			count, err = open.Refusals()
			return err
		})
		return count, err
	}
	before, err := refusals()
	if err != nil {
		return false
	}
	conn := s.connect()
	defer conn.hangUp()
	reached, _ := server.ReadIdentity(l.Context(), conn.Client, false)
	if reached != nil {
		return reached.RunID == l.LastMet().RunID
	}
	after, err := refusals()
	return err == nil && conn.last.Load().addr != "" && after > before
}
