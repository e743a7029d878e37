package fence

import (
	"context"
	"fmt"
)

// session is an open transaction, of any driver.
type session interface {
	exec(ctx context.Context, statement string, args ...any) (affected int64, err error)
	queryRow(ctx context.Context, query string, args ...any) scanner
}

type scanner interface{ Scan(dest ...any) error }

// dialect is the SQL of one table, for one kind of database.
type dialect[K any] interface {
	// claim locks the row and stores token, unless the row has seen a higher one.
	claim(ctx context.Context, s session, key K, token int64) error
	// readMark returns the row's token or version, and takes no lock.
	readMark(ctx context.Context, s session, key K) (int64, error)
	// advance adds 1 to the row's version, if that still is the one given.
	advance(ctx context.Context, s session, key K, version int64) (affected int64, err error)
	triggerSQL() string
}

// rows is what [Table] and [PgxTable] do inside a transaction.
type rows[K any] struct {
	table   string
	dialect dialect[K]
}

func (r rows[K]) claim(ctx context.Context, s session, key K, token int64) error {
	if err := checkToken(token); err != nil {
		return err
	}
	return r.dialect.claim(ctx, s, key, token)
}

// attempt runs fn, and returns errOvertaken if the row's version changed meanwhile.
func (r rows[K]) attempt(ctx context.Context, s session, key K, fn func() error) error {
	version, err := r.dialect.readMark(ctx, s, key)
	if err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	affected, err := r.dialect.advance(ctx, s, key, version)
	if err == nil && affected == 0 {
		return errOvertaken
	}
	return err
}

// named adds the row and its table to an error.
func (r rows[K]) named(key K, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fence: row %q of %s: %w", fmt.Sprint(key), r.table, err)
}
