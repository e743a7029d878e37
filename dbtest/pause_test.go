//go:build unix

package dbtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/testbed/fencetest"
)

func TestAHolderPausedPastItsLeaseCannotWrite(t *testing.T) {
	if address := fencetest.HolderAddress(); address != "" {
		fencetest.HoldAndWriteLate(t, resourceAt(t, address))
		return
	}
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		table := newTable(t, d.open(t))
		fencetest.RequirePausedHolderRefused(t, d.resource(t, table), d.name+" "+d.source()+" "+table)
	})
}

// resourceAt opens a row on a server of the parent process.
func resourceAt(t *testing.T, address string) fencetest.Resource {
	words := strings.Fields(address)
	name, source, table := words[0], words[1], words[2]
	d := allDatabases[slices.IndexFunc(allDatabases, func(d database) bool { return d.name == name })]
	d.source = func() string { return source }
	return d.resource(t, table)
}
