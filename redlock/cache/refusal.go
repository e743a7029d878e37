package cache

import (
	"errors"
	"slices"

	"github.com/hashicorp/go-multierror"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

// writeRefusals are the states of a Redis that serves reads and takes no writes. They can
// last, and full is how a cache often is, so a miss is then answered from the source.
var writeRefusals = []redlock.Cause{redlock.CauseMemory, redlock.CausePersistence, redlock.CauseMinReplicas, redlock.CauseReplica}

func storeRefusesWrites(err error) bool {
	return server.IsReply(err) && slices.Contains(writeRefusals, redlock.CauseOf(server.Explain(err)))
}

// mastersRefuseWrites reports whether a best-effort lock had no majority, with such a master.
func (c *Cache) mastersRefuseWrites(err error) bool {
	masters, asked := errors.AsType[*multierror.Error](err)
	if c.strictLock || !asked || !errors.Is(err, redlock.ErrNoQuorum) {
		return false
	}
	return slices.ContainsFunc(masters.Errors, func(one error) bool { return slices.Contains(writeRefusals, redlock.CauseOf(one)) })
}
