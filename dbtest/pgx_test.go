package dbtest

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func TestAClaimInATransactionOfPgx(t *testing.T) {
	t.Parallel()
	ctx, db, pool := rig.Context(t), onPgx.open(t), onPgx.openPool(t)
	name := newTable(t, db)
	table := pgxTable(t, name)
	claim := func(key int, token int64) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return table.Claim(ctx, tx, key, token) })
	}
	require.NoError(t, claim(1, tokenB))
	require.ErrorIs(t, claim(1, tokenA), fence.ErrStale)
	require.ErrorIs(t, claim(1, 0), redlock.ErrConfig)
	require.ErrorIs(t, claim(2, tokenB), sql.ErrNoRows)
	require.ErrorIs(t, claim(2, tokenB), pgx.ErrNoRows)
	requireMark(t, db, name, tokenB)
}

func TestAFailureOrAPanicRollsBackAConnectionOfPgx(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onPgx.open(t)
	name := newTable(t, db)
	table := pgxTable(t, name)
	conn, err := pgx.Connect(ctx, postgresURL())
	require.NoError(t, err)
	defer conn.Close(ctx)

	refusal := errors.New("no")
	require.ErrorIs(t, table.Do(ctx, conn, 1, tokenB, func(pgx.Tx) error { return refusal }), refusal)
	require.Panics(t, func() { _ = table.Do(ctx, conn, 1, tokenB, func(pgx.Tx) error { panic(refusal) }) })
	require.NoError(t, table.Do(ctx, conn, 1, tokenA, func(pgx.Tx) error { return nil }))
	requireMark(t, db, name, tokenA)
}

func TestPgxHasTheNamesAndTheTriggerOfPostgres(t *testing.T) {
	t.Parallel()
	require.Equal(t, describe[int](t, onPostgres, "t", "id", "mark").TriggerSQL(), pgxTable(t, "t").TriggerSQL())
	_, err := fence.NewPgxTable[int, pgx.Tx](`a"b`, "id", "mark")
	require.ErrorIs(t, err, redlock.ErrConfig)
}
