package fence

import (
	"context"
	"database/sql"
)

// Table guards the rows of one SQL table, whose keys have type K, through
// database/sql. It is safe for concurrent use.
type Table[K any] struct {
	rows      rows[K]
	isolation sql.IsolationLevel // of the transactions that it begins
}

// NewTable describes a table in PostgreSQL, as "name" or "schema.name". Its keyColumn is
// unique. Its markColumn is a BIGINT, at first 0 or NULL, for the token or the version.
// The names are quoted, so their letter case must be that of the catalog.
func NewTable[K any](table, keyColumn, markColumn string) (*Table[K], error) {
	rows, err := postgresRows[K](table, keyColumn, markColumn)
	if err != nil {
		return nil, err
	}
	return &Table[K]{rows: rows}, nil
}

// NewMySQLTable is [NewTable] for an InnoDB table in MySQL or MariaDB. A key that is a
// string or an integer must be spelled as it is stored, whatever the collation.
// [Table.Do] and [Table.Update] run at READ COMMITTED.
func NewMySQLTable[K any](table, keyColumn, markColumn string) (*Table[K], error) {
	rows, err := mysqlRows[K](table, keyColumn, markColumn)
	if err != nil {
		return nil, err
	}
	// At REPEATABLE READ, MariaDB's innodb_snapshot_isolation makes an error of a lost race.
	return &Table[K]{rows: rows, isolation: sql.LevelReadCommitted}, nil
}

// Claim claims a row for token. Call it in every transaction, before reading or
// writing anything, and roll back if it fails. The error matches [ErrStale] if the row
// has seen a higher token, and [sql.ErrNoRows] if there is no such row.
//
// The database locks the row until tx ends, so no other holder comes in between.
func (t *Table[K]) Claim(ctx context.Context, tx *sql.Tx, key K, token int64) error {
	return t.rows.named(key, t.rows.claim(ctx, sqlSession{tx}, key, token))
}

// Do runs fn in a transaction that has claimed the row, and commits if fn returns nil.
func (t *Table[K]) Do(ctx context.Context, db *sql.DB, key K, token int64, fn func(*sql.Tx) error) error {
	return t.rows.named(key, t.transact(ctx, db, func(tx *sql.Tx) error {
		if err := t.rows.claim(ctx, sqlSession{tx}, key, token); err != nil {
			return err
		}
		return fn(tx)
	}))
}

// Update runs fn in a transaction, with no lock, and commits only if the row's
// version is still the one from before fn. Otherwise it rolls back and runs fn again,
// and in the end returns [ErrConflict]. The version is Update's to raise, not fn's.
func (t *Table[K]) Update(ctx context.Context, db *sql.DB, key K, fn func(*sql.Tx) error) error {
	attempt := func(tx *sql.Tx) error {
		return t.rows.attempt(ctx, sqlSession{tx}, key, func() error { return fn(tx) })
	}
	return t.rows.named(key, retry(ctx, func() error { return t.transact(ctx, db, attempt) }))
}

// TriggerSQL returns the SQL that creates a trigger on the table. The database then
// refuses every UPDATE that lowers a row's mark, as an ORM's does when it saves a row
// that it loaded before the claim. Run the SQL once, as a migration.
func (t *Table[K]) TriggerSQL() string { return t.rows.dialect.triggerSQL() }

func (t *Table[K]) transact(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: t.isolation})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type sqlSession struct{ tx *sql.Tx }

func (s sqlSession) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := s.tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s sqlSession) queryRow(ctx context.Context, query string, args ...any) scanner {
	return s.tx.QueryRowContext(ctx, query, args...)
}
