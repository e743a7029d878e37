package fence

import "context"

// PgxTx is the part of pgx.Tx that a [PgxTable] uses. Tag and Row stand for
// pgconn.CommandTag and pgx.Row, so that this package need not import pgx.
type PgxTx[Tag, Row any] interface {
	Exec(ctx context.Context, sql string, args ...any) (Tag, error)
	QueryRow(ctx context.Context, sql string, args ...any) Row
	pgxEnder
}

type pgxEnder interface {
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

type pgxTag interface{ RowsAffected() int64 }

// PgxPool is a *pgxpool.Pool or a *pgx.Conn.
type PgxPool[Tx any] interface {
	Begin(ctx context.Context) (Tx, error)
}

// PgxTable is a [Table] for pgx's own pools and transactions. Tx is pgx.Tx. It is safe
// for concurrent use.
//
// The error for a missing row matches [database/sql.ErrNoRows] from pgx 5.7 on.
type PgxTable[K any, Tx pgxEnder] struct {
	rows    rows[K]
	session func(Tx) session // a field, to keep Tag and Row out of this type's name
}

// NewPgxTable is [NewTable] for pgx. Give K and Tx; the compiler infers the rest:
//
//	fence.NewPgxTable[int64, pgx.Tx]("accounts", "id", "token")
func NewPgxTable[K any, Tx PgxTx[Tag, Row], Tag pgxTag, Row scanner](table, keyColumn, markColumn string) (*PgxTable[K, Tx], error) {
	rows, err := postgresRows[K](table, keyColumn, markColumn)
	if err != nil {
		return nil, err
	}
	return &PgxTable[K, Tx]{rows: rows, session: func(tx Tx) session { return pgxSession[Tag, Row]{tx} }}, nil
}

// Claim is [Table.Claim] in a transaction of pgx.
func (t *PgxTable[K, Tx]) Claim(ctx context.Context, tx Tx, key K, token int64) error {
	return t.rows.named(key, t.rows.claim(ctx, t.session(tx), key, token))
}

// Do is [Table.Do] on a pool of pgx.
func (t *PgxTable[K, Tx]) Do(ctx context.Context, pool PgxPool[Tx], key K, token int64, fn func(Tx) error) error {
	return t.rows.named(key, t.rows.do(ctx, t.transactor(ctx, pool, fn), key, token))
}

// Update is [Table.Update] on a pool of pgx.
func (t *PgxTable[K, Tx]) Update(ctx context.Context, pool PgxPool[Tx], key K, fn func(Tx) error) error {
	return t.rows.named(key, t.rows.update(ctx, t.transactor(ctx, pool, fn), key))
}

// TriggerSQL is [Table.TriggerSQL].
func (t *PgxTable[K, Tx]) TriggerSQL() string { return t.rows.dialect.triggerSQL() }

func (t *PgxTable[K, Tx]) transactor(ctx context.Context, pool PgxPool[Tx], fn func(Tx) error) transactor {
	return func(level isolation, body steps) error {
		tx, err := pool.Begin(ctx)
		if err != nil {
			return err
		}
		// This does nothing after a commit. If ctx has ended, pgx closes the connection instead.
		defer func() { _ = tx.Rollback(ctx) }()
		s := t.session(tx)
		if err := isolateOnPostgres(ctx, s, level); err != nil {
			return err
		}
		if err := body(s, func() error { return fn(tx) }); err != nil {
			return err
		}
		return tx.Commit(ctx)
	}
}

type pgxSession[Tag pgxTag, Row scanner] struct{ tx PgxTx[Tag, Row] }

func (s pgxSession[Tag, Row]) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	tag, err := s.tx.Exec(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return tag.RowsAffected(), nil
}

func (s pgxSession[Tag, Row]) queryRow(ctx context.Context, query string, args ...any) scanner {
	return s.tx.QueryRow(ctx, query, args...)
}
