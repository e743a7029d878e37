package master

import (
	"cmp"
	"errors"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// A look-up can fail on its new connection while the lane's own works: the server is full, its
// password has been changed, or DNS is down. That need not end a lease. But a new connection also
// fails when the address has moved to another deployment, which this client cannot reach or which
// will not have it, and then the old server must stop voting. This file tells the two apart.

// confirmOtherwise follows a look-up that began then and has failed, perhaps after it reached a server.
func (s *single) confirmOtherwise(l *server.Lane, id *safety.Identity, since time.Time, conn connection, reached *safety.Identity, failure error) (safety.LookUp, error) {
	if l.Failure() != nil || reached != nil && reached.RunID == id.RunID {
		return safety.LookUp{}, failure // it is the lane's own server that fails
	}
	answered := reached != nil || faults.IsConfig(failure) || faults.CauseOf(failure) == faults.CauseServerError
	if answered {
		s.route.Store(nil)
	}
	// A balancer may pick a replica, or one that has restarted as a master and fails its roll call.
	givesNoVotes := errors.Is(failure, safety.ErrDeposed) || faults.CauseOf(failure) == faults.CauseReplicas

	var found safety.LookUp
	err := failure
	switch {
	case s.CallsRoll() && (givesNoVotes || s.showsNoMove(conn.last.Load())):
		err = l.LendLink(func(open server.Link) error {
			found, err = s.master.CallRoll(open)
			return err
		})
	case reached == nil && conn.last.Load().addr != "":
		found, err = s.confirmByRefusal(l)
	}
	if err != nil || !found.Names(id) {
		return safety.LookUp{}, failure
	}
	found.Since = since
	return found, nil
}

// showsNoMove reports whether a dial that no server has answered went where the last good one did,
// or nowhere. If the address has moved all the same, this client's route is stale.
func (s *single) showsNoMove(failed *dialled) bool {
	route := s.route.Load()
	return route != nil && (failed.unresolved || failed.peer == route.peer)
}

// confirmByRefusal tries another connection, and sees whether the lane's server counts a refusal
// just then, as when it is full or its password has been changed. If it does, it is the server that
// new connections reach.
func (s *single) confirmByRefusal(l *server.Lane) (found safety.LookUp, err error) {
	conn := s.connect()
	defer conn.hangUp()
	var before int64
	err = l.LendLink(func(open server.Link) error {
		before, err = open.Refusals()
		return err
	})
	if err != nil {
		return found, err
	}
	reached, _ := server.ReadIdentity(l.Context(), conn.Client, false)
	if reached != nil || conn.last.Load().addr == "" {
		return found, safety.ErrDeposed
	}
	err = l.LendLink(func(open server.Link) error {
		after, err := open.Refusals()
		if err != nil || after <= before {
			return cmp.Or(err, safety.ErrDeposed)
		}
		found, err = s.ask(open, conn)
		return err
	})
	return found, err
}
