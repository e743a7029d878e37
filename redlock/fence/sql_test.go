package fence_test

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func TestAStaleClaimThatWaitedForTheRowIsRefused(t *testing.T) {
	t.Parallel()
	ctx, db, name := rig.Context(t), database(t), newTable(t)
	table, err := fence.NewTable[int](name, "id", "mark")
	require.NoError(t, err)
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	require.NoError(t, table.Claim(ctx, tx, 1, tokenB))

	r, stale := sqlResource(t, db, name), make(chan error, 1)
	go func() { stale <- r.set(ctx, tokenA, "A") }()
	require.NoError(t, testbed.Await(ctx, func() error {
		const waiting = `SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND strpos(query, $1) > 0`
		return db.QueryRowContext(ctx, waiting, `"`+name+`"`).Scan(new(int))
	}))
	require.NoError(t, tx.Commit())
	require.ErrorIs(t, <-stale, fence.ErrStale)
	r.requireValue(t, "")
}

func TestSQLNamesAndKeysStayText(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), database(t)
	schema := newTable(t) + " Shop"
	_, err := db.ExecContext(ctx, `CREATE SCHEMA "`+schema+`"; SET LOCAL search_path = "`+schema+`";
		CREATE TABLE "order; --" ("user" text PRIMARY KEY, "$2 'mark" bigint); INSERT INTO "order; --" VALUES ('it''s', 0), ('other', 0)`)
	require.NoError(t, err)
	table, err := fence.NewTable[string](schema+". order; -- ", " user", "$2 'mark")
	require.NoError(t, err)

	nothing, refusal := func(*sql.Tx) error { return nil }, errors.New("no")
	require.NoError(t, table.Do(ctx, db, "it's", tokenB, nothing))
	require.ErrorIs(t, table.Do(ctx, db, "it's", tokenA, nothing), fence.ErrStale)
	require.ErrorIs(t, table.Do(ctx, db, "other", tokenB, func(*sql.Tx) error { return refusal }), refusal)
	require.NoError(t, table.Do(ctx, db, "other", tokenA, nothing), "rows are apart, and the failed claim was rolled back")
	require.ErrorIs(t, table.Do(ctx, db, "' OR ''='", tokenB, nothing), sql.ErrNoRows)
	require.ErrorIs(t, table.Update(ctx, db, "missing", nothing), sql.ErrNoRows)
}

func TestBadSQLNames(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{"", " ", `a"b`, "a\x00b", "a.b.c", "a.", strings.Repeat("n", 64)} {
		for _, names := range [][3]string{{bad, "id", "mark"}, {"t", bad, "mark"}, {"t", "id", bad}, {"t", "id", "id"}} {
			_, err := fence.NewTable[int](names[0], names[1], names[2])
			require.ErrorIs(t, err, redlock.ErrConfig, "%q", names)
		}
	}
}
