package fence

import (
	"context"
	"database/sql"
)

// Table guards the rows of one SQL table, whose keys have type K, through
// database/sql. It is safe for concurrent use.
type Table[K any] struct {
	rows     rows[K]
	transact func(ctx context.Context, db *sql.DB, level isolation, body func(*sql.Tx) error) error
}

// NewTable describes a table in PostgreSQL, as "name" or "schema.name". Its keyColumn is
// unique. Its markColumn is a BIGINT, at first 0 or NULL, for the token or the version.
// The names are quoted, so their letter case must be that of the catalog.
func NewTable[K any](table, keyColumn, markColumn string) (*Table[K], error) {
	rows, err := postgresRows[K](table, keyColumn, markColumn)
	if err != nil {
		return nil, err
	}
	return &Table[K]{rows: rows, transact: transactOnPostgres}, nil
}

// NewMySQLTable is [NewTable] for an InnoDB table in MySQL or MariaDB. A key that is a
// string or an integer must be spelled as it is stored, whatever the collation.
// [Table.Do] runs at READ COMMITTED.
//
// The driver's clientFoundRows may be on or off.
func NewMySQLTable[K any](table, keyColumn, markColumn string) (*Table[K], error) {
	rows, err := mysqlRows[K](table, keyColumn, markColumn)
	if err != nil {
		return nil, err
	}
	return &Table[K]{rows: rows, transact: transactOnMySQL}, nil
}

// Claim claims a row for token. Call it in every transaction, before reading or
// writing anything, and roll back if it fails. The error matches [ErrStale] if the row
// has seen a higher token, and [sql.ErrNoRows] if there is no such row.
//
// The database locks the row until tx ends, so no other holder comes in between. If tx
// saves the whole row, and so may write an older token back, call Claim again before
// the commit. [Table.Do] does that by itself.
//
// In a REPEATABLE READ transaction on MySQL or MariaDB, Claim must be the first statement, because an
// earlier read takes a snapshot that may be out of date by then. If the row has changed since, a
// MariaDB with innodb_snapshot_isolation fails with error 1020, and the caller must begin again. MySQL
// cannot tell. Neither can tell if a holder that had claimed the row before the snapshot has since
// written only other rows.
func (t *Table[K]) Claim(ctx context.Context, tx *sql.Tx, key K, token int64) error {
	return t.rows.named(key, t.rows.claim(ctx, sqlSession{tx}, key, token))
}

// Do runs fn once, in a transaction that has claimed the row, and commits if fn returns
// nil. The row keeps the token even if fn overwrites or replaces it. fn may delete the row.
//
// Above READ COMMITTED, a claim that loses a race gets the database's serialization error. Do then
// claims again, while [Table.Claim] returns that error.
func (t *Table[K]) Do(ctx context.Context, db *sql.DB, key K, token int64, fn func(*sql.Tx) error) error {
	return t.rows.named(key, t.rows.do(ctx, t.transactor(ctx, db, fn), key, token))
}

// Update runs fn in a transaction, and commits only if nobody else has updated the row
// meanwhile. After a lost race, a deadlock or a serialization failure it rolls back and
// runs fn again, and in the end returns [ErrConflict]. fn may delete the row, or save all
// of it as it read it in the transaction. The version is Update's to raise, not fn's.
//
// On PostgreSQL an attempt runs at REPEATABLE READ, or at SERIALIZABLE if that is the default. On
// MariaDB it runs with innodb_snapshot_isolation. MySQL, and a MariaDB without that variable, always
// lock the row first. Any error of fn counts as a lost race if a rival has updated the row meanwhile.
// Update recognizes the errors of pgx and go-sql-driver/mysql, and any that has a method SQLState.
func (t *Table[K]) Update(ctx context.Context, db *sql.DB, key K, fn func(*sql.Tx) error) error {
	return t.rows.named(key, t.rows.update(ctx, t.transactor(ctx, db, fn), key))
}

// TriggerSQL returns the SQL that creates a trigger on the table. The database then
// refuses every UPDATE that lowers a row's mark, as an ORM's does when it saves a row
// that it loaded before the claim. Run the SQL once, as a migration. With the binary
// log on, MySQL and MariaDB demand the SUPER privilege for it, or log_bin_trust_function_creators.
//
// The trigger, and in PostgreSQL its function, is named fence_<start of the table's name>_<checksum>.
// Its refusal has SQLSTATE 23514 in PostgreSQL and 45000 in MySQL and MariaDB, and does not match
// [ErrStale].
func (t *Table[K]) TriggerSQL() string { return t.rows.dialect.triggerSQL() }

func (t *Table[K]) transactor(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) transactor {
	return func(level isolation, body steps) error {
		return t.transact(ctx, db, level, func(tx *sql.Tx) error {
			return body(sqlSession{tx}, func() error { return fn(tx) })
		})
	}
}

// beginner is a *sql.DB or a *sql.Conn.
type beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

func transactAt(ctx context.Context, db beginner, level sql.IsolationLevel, body func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := body(tx); err != nil {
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
