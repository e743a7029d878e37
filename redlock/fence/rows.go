package fence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// session is an open transaction, of any driver.
type session interface {
	exec(ctx context.Context, statement string, args ...any) (affected int64, err error)
	queryRow(ctx context.Context, query string, args ...any) scanner
}

type scanner interface{ Scan(dest ...any) error }

// isolation is how a transaction that this package begins treats the commits of others.
type isolation int

const (
	// ordinary is READ COMMITTED, unless PostgreSQL is set up for more.
	ordinary isolation = iota
	// snapshot has the database abort a write to any row that has changed since the
	// transaction's first read.
	snapshot
)

// errNoSnapshot says that the database cannot give the isolation [snapshot].
var errNoSnapshot = errors.New("no snapshot isolation")

// steps is the content of a transaction. fn runs the caller's function in that transaction.
type steps func(s session, fn func() error) error

// transactor runs body in a new transaction, and commits if body returns nil.
type transactor func(level isolation, body steps) error

// dialect is the SQL of one table, for one kind of database.
type dialect[K any] interface {
	// checkTable refuses a table that has no row locks or no rollback.
	checkTable(ctx context.Context, s session) error
	// claim locks the row and stores token, unless the row has seen a higher one.
	claim(ctx context.Context, s session, key K, token int64) error
	// claimForCaller is checkTable and claim in a transaction that the caller began,
	// which may have any isolation, and may have read already.
	claimForCaller(ctx context.Context, s session, key K, token int64) error
	// raise stores token if the row exists and has a lower one.
	raise(ctx context.Context, s session, key K, token int64) error
	// readMark returns the row's token or version, and takes no lock.
	readMark(ctx context.Context, s session, key K) (int64, error)
	// lockMark is readMark, but locks the row.
	lockMark(ctx context.Context, s session, key K) (int64, error)
	// advance adds 1 to the row's version, if that still is the one given.
	advance(ctx context.Context, s session, key K, version int64) (affected int64, err error)
	// aborted reports whether the database ended a transaction because of another one.
	aborted(err error) bool
	triggerSQL() string
}

// rows is what [Table] and [PgxTable] do, whatever the driver.
type rows[K any] struct {
	table   string
	dialect dialect[K]
}

func (r rows[K]) claim(ctx context.Context, s session, key K, token int64) error {
	if err := checkToken(token); err != nil {
		return err
	}
	return r.dialect.claimForCaller(ctx, s, key, token)
}

// do runs the caller's function at most once, with the row claimed.
func (r rows[K]) do(ctx context.Context, transact transactor, key K, token int64) error {
	if err := checkToken(token); err != nil {
		return err
	}
	return retry(ctx, func() error {
		return transact(ordinary, func(s session, fn func() error) error {
			if err := r.dialect.checkTable(ctx, s); err != nil {
				return err
			}
			switch err := r.dialect.claim(ctx, s, key, token); {
			case r.dialect.aborted(err):
				return lostRace{err}
			case err != nil:
				return err
			}
			if err := fn(); err != nil {
				return err
			}
			// The function may have saved the whole row with an older token, which would let a
			// stale holder in again. The row is still locked, so nobody has seen that token. A row
			// that the function has deleted matches nothing here, and admits no holder at all.
			return r.dialect.raise(ctx, s, key, token)
		})
	})
}

// update runs the caller's function until one run has had the row to itself.
//
// Comparing versions after the function would not be enough. A function that saves the whole
// row writes its version back over a rival's, and the two then compare equal. So an attempt
// runs in a snapshot, where the database refuses that write.
//
// A snapshot also loses to the writers of every other row that the function writes, such as a
// shared total, and could do so each time. So once an attempt is aborted although its own row
// is unchanged, the rest lock the row first, and then need no snapshot.
func (r rows[K]) update(ctx context.Context, transact transactor, key K) error {
	lockFirst := false
	return retry(ctx, func() error {
		if !lockFirst {
			err := r.attemptInSnapshot(ctx, transact, key)
			if !errors.Is(err, errNoSnapshot) && !r.dialect.aborted(err) {
				return err
			}
			lockFirst = true
		}
		err := r.attemptUnderLock(ctx, transact, key)
		if r.dialect.aborted(err) {
			return lostRace{err}
		}
		return err
	})
}

func (r rows[K]) attemptInSnapshot(ctx context.Context, transact transactor, key K) error {
	var version int64
	var began, fnFailed bool
	err := transact(snapshot, func(s session, fn func() error) (err error) {
		if err := r.dialect.checkTable(ctx, s); err != nil {
			return err
		}
		if version, err = r.dialect.readMark(ctx, s, key); err != nil {
			return err
		}
		began = true
		if err := fn(); err != nil {
			fnFailed = true
			return err
		}
		return r.advance(ctx, s, key, version)
	})
	// A lost race can show as any error of the function, such as a duplicate key. Any other
	// failure counts only if it is an abort: a commit whose reply was lost moves the version too.
	rolledBack := fnFailed || began && r.dialect.aborted(err)
	if rolledBack && r.changedSince(ctx, transact, key, version) {
		return lostRace{err}
	}
	return err
}

func (r rows[K]) attemptUnderLock(ctx context.Context, transact transactor, key K) error {
	return transact(ordinary, func(s session, fn func() error) error {
		if err := r.dialect.checkTable(ctx, s); err != nil {
			return err
		}
		version, err := r.dialect.lockMark(ctx, s, key)
		if err != nil {
			return err
		}
		if err := fn(); err != nil {
			return err
		}
		return r.advance(ctx, s, key, version)
	})
}

// advance raises the version once the function has run. The snapshot or the lock hides what
// rivals do, so a row that is gone or has another version is the function's own work.
func (r rows[K]) advance(ctx context.Context, s session, key K, version int64) error {
	affected, err := r.dialect.advance(ctx, s, key, version)
	if err != nil || affected > 0 {
		return err
	}
	written, err := r.dialect.readMark(ctx, s, key)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case written == version:
		// InnoDB raises no error for a row that a rival has taken out of a secondary index.
		return errOvertaken
	}
	return lostRace{fmt.Errorf("the function wrote version %d over version %d; "+
		"load the row inside it, and leave the version to Update", written, version)}
}

// changedSince reports whether the row is known to be gone, or to have another version.
func (r rows[K]) changedSince(ctx context.Context, transact transactor, key K, version int64) bool {
	var current int64
	err := transact(ordinary, func(s session, _ func() error) (err error) {
		current, err = r.dialect.readMark(ctx, s, key)
		return err
	})
	if err != nil {
		return errors.Is(err, sql.ErrNoRows)
	}
	return current != version
}

// named adds the row and its table to an error.
func (r rows[K]) named(key K, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("fence: row %q of %s: %w", fmt.Sprint(key), r.table, err)
}
