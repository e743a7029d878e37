package fence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/quorate/quorate/redlock"
)

// maxIdentifier is PostgreSQL's limit, past which it cuts a name short.
const maxIdentifier = 63

// Table guards the rows of one SQL table, whose keys have type K. Its SQL is
// PostgreSQL's, with $1 placeholders and double-quoted names. It is safe for
// concurrent use.
type Table[K any] struct {
	name                 string
	read, claim, advance string
}

// NewTable describes a table, as "name" or "schema.name". Its keyColumn is unique.
// Its markColumn is a BIGINT, at first 0 or NULL, for the token or the version.
// The names are quoted, so their letter case must be that of the catalog.
func NewTable[K any](table, keyColumn, markColumn string) (*Table[K], error) {
	names := append([]string{keyColumn, markColumn}, strings.SplitN(table, ".", 2)...)
	for i, name := range names {
		name = strings.TrimSpace(name)
		if name == "" || len(name) > maxIdentifier || strings.ContainsAny(name, `".`) || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, fmt.Errorf("fence: %w: the SQL name %.80q must have 1 to %d bytes, and no quote, dot or control character",
				redlock.ErrConfig, name, maxIdentifier)
		}
		names[i] = `"` + name + `"`
	}
	key, mark, from := names[0], names[1], strings.Join(names[2:], ".")
	if key == mark {
		return nil, fmt.Errorf("fence: %w: the column %s cannot be both the key and the mark", redlock.ErrConfig, key)
	}
	current := "COALESCE(" + mark + ", 0)"
	update := "UPDATE " + from + " SET " + mark + " = $1 WHERE " + key + " = $2 AND " + current
	return &Table[K]{
		name:    from,
		read:    "SELECT " + current + " FROM " + from + " WHERE " + key + " = $1",
		claim:   update + " <= $1",
		advance: update + " = $3",
	}, nil
}

// Claim claims a row for token. Call it in every transaction, before reading or
// writing the row, and roll back if it fails. The error matches [ErrStale] if the row
// has seen a higher token, and [sql.ErrNoRows] if there is no such row.
//
// The database locks the row until tx ends, so no other holder comes in between.
func (t *Table[K]) Claim(ctx context.Context, tx *sql.Tx, key K, token int64) error {
	return t.onRow(key, t.claimRow(ctx, tx, key, token))
}

// Do runs fn in a transaction that has claimed the row, and commits if fn returns nil.
func (t *Table[K]) Do(ctx context.Context, db *sql.DB, key K, token int64, fn func(*sql.Tx) error) error {
	return t.onRow(key, transact(ctx, db, func(tx *sql.Tx) error {
		if err := t.claimRow(ctx, tx, key, token); err != nil {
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
		var version int64
		if err := tx.QueryRowContext(ctx, t.read, key).Scan(&version); err != nil {
			return err
		}
		if err := fn(tx); err != nil {
			return err
		}
		return matched(tx.ExecContext(ctx, t.advance, version+1, key, version))
	}
	return t.onRow(key, retry(ctx, func() error { return transact(ctx, db, attempt) }))
}

func (t *Table[K]) claimRow(ctx context.Context, tx *sql.Tx, key K, token int64) error {
	if err := checkToken(token); err != nil {
		return err
	}
	if err := matched(tx.ExecContext(ctx, t.claim, token, key)); !errors.Is(err, errOvertaken) {
		return err
	}
	var seen int64
	if err := tx.QueryRowContext(ctx, t.read, key).Scan(&seen); err != nil {
		return err
	}
	if seen <= token { // inserted since the claim looked for it
		return sql.ErrNoRows
	}
	return stale(token, seen)
}

// matched returns errOvertaken for an UPDATE that found no row.
func matched(result sql.Result, err error) error {
	if err != nil {
		return err
	}
	rows, err := result.RowsAffected()
	if err == nil && rows == 0 {
		return errOvertaken
	}
	return err
}

func transact(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (t *Table[K]) onRow(key K, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fence: row %q of %s: %w", fmt.Sprint(key), t.name, err)
}
