package torture

import (
	"context"
	"fmt"
	"regexp"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
)

// lasting matches the fields of a ledger that stay when nothing is held.
var lasting = regexp.MustCompile("^" + ledger.Namespace + "(marker|sweep|quarantine|maxttl|ttlcap|masters|lists|servers|called|latest|top|floor|[0-9a-f]{3})$")

var ledgerKey = regexp.MustCompile("^" + ledger.Namespace + `\{\d+\}$`)

// onlyLedgers returns a server's keys, if all of them are ledgers.
func onlyLedgers(ctx context.Context, server testbed.Node) ([]string, error) {
	keys, err := server.Admin().Keys(ctx, "*").Result()
	for _, key := range keys {
		if !ledgerKey.MatchString(key) {
			return nil, fmt.Errorf("the key %q is left on %s", key, server.Addr())
		}
	}
	return keys, err
}

// checkSwept verifies that a server has only ledgers, and no lock in them.
func checkSwept(ctx context.Context, server testbed.Node) error {
	ledgers, err := onlyLedgers(ctx, server)
	if err != nil {
		return err
	}
	for _, ledger := range ledgers {
		fields, err := server.Admin().HKeys(ctx, ledger).Result()
		if err != nil {
			return err
		}
		for _, field := range fields {
			if !lasting.MatchString(field) {
				return fmt.Errorf("the field %q is left in %q on %s", field, ledger, server.Addr())
			}
		}
	}
	return nil
}
