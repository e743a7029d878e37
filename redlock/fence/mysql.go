package fence

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/quorate/quorate/redlock"
)

var mysqlNames = nameRules{
	quote:      "`",
	longest:    64,
	unit:       "characters",
	length:     utf8.RuneCountInString,
	sameColumn: strings.EqualFold,
}

const mysqlTrigger = `CREATE TRIGGER {schema}{trigger} BEFORE UPDATE ON {table} FOR EACH ROW
BEGIN
  DECLARE refusal VARCHAR(128);
  IF COALESCE(NEW.{mark}, 0) < COALESCE(OLD.{mark}, 0) THEN
    SET refusal = CONCAT('fence: the token cannot fall from ', COALESCE(OLD.{mark}, 0), ' to ', COALESCE(NEW.{mark}, 0));
    SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = refusal;
  END IF;
END`

// mysqlEngineSQL gives a table's engine if that has no transactions, and else "". A view has no engine.
const mysqlEngineSQL = `SELECT COALESCE(e.ENGINE, '') FROM information_schema.TABLES t
LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE AND e.TRANSACTIONS = 'NO'
WHERE t.TABLE_SCHEMA = COALESCE(?, DATABASE()) AND t.TABLE_NAME = ?`

// mariaDBSnapshotCheck goes before a locking read. MariaDB then aborts the transaction if it has
// a snapshot in which the row is older. MySQL takes this for a comment.
const mariaDBSnapshotCheck = "/*M! SET STATEMENT innodb_snapshot_isolation = ON FOR */ "

// mysql is the dialect of MySQL and MariaDB.
type mysql[K any] struct {
	names                                  names
	readSQL, lockSQL, raiseSQL, advanceSQL string
	checked                                atomic.Bool // the table's engine has been found to have transactions
}

func mysqlRows[K any](table, keyColumn, markColumn string) (rows[K], error) {
	n, err := mysqlNames.parse(table, keyColumn, markColumn)
	if err != nil {
		return rows[K]{}, err
	}
	const read = "SELECT {key}, COALESCE({mark}, 0) FROM {table} WHERE {key} = ?"
	return rows[K]{table: n.table, dialect: &mysql[K]{
		names:      n,
		readSQL:    n.expand(read),
		lockSQL:    n.expand(read + " FOR UPDATE"),
		raiseSQL:   n.expand("UPDATE {table} SET {mark} = ? WHERE {key} = ? AND COALESCE({mark}, 0) < ?"),
		advanceSQL: n.expand("UPDATE {table} SET {mark} = ? WHERE {key} = ? AND COALESCE({mark}, 0) = ?"),
	}}, nil
}

func (m *mysql[K]) checkTable(ctx context.Context, s session) error {
	if m.checked.Load() {
		return nil
	}
	schema := sql.NullString{String: m.names.bareSchema, Valid: m.names.bareSchema != ""}
	var engine string
	switch err := s.queryRow(ctx, mysqlEngineSQL, schema, m.names.bareTable).Scan(&engine); {
	case errors.Is(err, sql.ErrNoRows): // the next statement names the missing table, which may yet be created
		return nil
	case err != nil:
		return fmt.Errorf("reading the table's engine: %w", err)
	case engine == "":
		m.checked.Store(true)
		return nil
	}
	return fmt.Errorf("%w: the table's engine is %s, which has no row locks and no rollback; run ALTER TABLE %s ENGINE = InnoDB",
		redlock.ErrConfig, engine, m.names.table)
}

// claimForCaller refuses a transaction whose snapshot is from before the row's last change, since
// its reads would miss what the previous holder wrote. It makes no plain read of the row to find
// that out. Such a read would itself take a snapshot, too early for the claim of a second row.
func (m *mysql[K]) claimForCaller(ctx context.Context, s session, key K, token int64) error {
	if err := m.checkTableForCaller(ctx, s); err != nil {
		return err
	}
	// The verdict on the token comes first, because the check ends the transaction if it fails.
	seen, err := m.lockFor(ctx, s, key, token)
	if err == nil {
		err = m.checkSnapshot(ctx, s, key)
	}
	if hasMySQLCode(err, mysqlRecordChanged) {
		return fmt.Errorf("the row has changed since this transaction first read; begin again, and claim before the first read: %w", err)
	}
	if err != nil || seen == token {
		return err
	}
	return m.store(ctx, s, key, token)
}

// checkTableForCaller asks only MariaDB. MySQL keeps its catalog in InnoDB, so reading it
// there could take the caller's snapshot before the claim.
func (m *mysql[K]) checkTableForCaller(ctx context.Context, s session) error {
	if m.checked.Load() {
		return nil
	}
	var onMariaDB bool
	if err := s.queryRow(ctx, "SELECT VERSION() LIKE '%MariaDB%'").Scan(&onMariaDB); err != nil || !onMariaDB {
		return err
	}
	return m.checkTable(ctx, s)
}

func (m *mysql[K]) checkSnapshot(ctx context.Context, s session, key K) error {
	_, err := m.read(ctx, s, mariaDBSnapshotCheck+m.lockSQL, key)
	if hasMySQLCode(err, mysqlUnknownVariable) { // an older MariaDB, which cannot tell
		return nil
	}
	return err
}

func (m *mysql[K]) claim(ctx context.Context, s session, key K, token int64) error {
	seen, err := m.lockFor(ctx, s, key, token)
	if err != nil || seen == token {
		return err
	}
	return m.store(ctx, s, key, token)
}

// lockFor refuses a stale token by a locking read, which sees past the transaction's snapshot.
// An UPDATE's count cannot decide: it is 0 for a holder's second claim, as for a stale one.
func (m *mysql[K]) lockFor(ctx context.Context, s session, key K, token int64) (seen int64, err error) {
	seen, err = m.lockMark(ctx, s, key)
	if err == nil && seen > token {
		return 0, stale(token, seen)
	}
	return seen, err
}

// store reads the token back: outside strict mode a narrow column keeps its own maximum,
// and would then admit every token.
func (m *mysql[K]) store(ctx context.Context, s session, key K, token int64) error {
	if err := m.raise(ctx, s, key, token); err != nil {
		return err
	}
	kept, err := m.lockMark(ctx, s, key)
	if err == nil && kept != token {
		return fmt.Errorf("%w: the column %s kept %d in place of %d; make it a BIGINT", redlock.ErrConfig, m.names.mark, kept, token)
	}
	return err
}

// raise lowers no token, as the key 7 may also match the row "7.0".
func (m *mysql[K]) raise(ctx context.Context, s session, key K, token int64) error {
	_, err := s.exec(ctx, m.raiseSQL, token, key, token)
	return err
}

func (m *mysql[K]) lockMark(ctx context.Context, s session, key K) (int64, error) {
	return m.read(ctx, s, m.lockSQL, key)
}

func (m *mysql[K]) readMark(ctx context.Context, s session, key K) (int64, error) {
	return m.read(ctx, s, m.readSQL, key)
}

// read refuses a row that matches only loosely, as "bob" does "Bob", or 7 does "7up".
// Each spelling would have a lock of its own, and so the row several holders.
func (m *mysql[K]) read(ctx context.Context, s session, query string, key K) (mark int64, err error) {
	var stored string
	if err := s.queryRow(ctx, query, key).Scan(&stored, &mark); err != nil {
		return 0, err
	}
	if given, known := spelling(key); known && given != stored {
		return 0, fmt.Errorf("%w: the database takes this key for %q; spell it as it is stored, in the lock's name too", redlock.ErrConfig, stored)
	}
	return mark, nil
}

// spelling returns the text of a key that is a string or an integer.
func spelling[K any](key K) (text string, known bool) {
	if _, encodesItself := any(key).(driver.Valuer); encodesItself {
		return "", false
	}
	switch value := reflect.ValueOf(key); {
	case value.Kind() == reflect.String:
		return value.String(), true
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10), true
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10), true
	}
	return "", false
}

// advance changes every row that it matches, so either way of counting suits it.
func (m *mysql[K]) advance(ctx context.Context, s session, key K, version int64) (int64, error) {
	return s.exec(ctx, m.advanceSQL, version+1, key, version)
}

func (*mysql[K]) aborted(err error) bool {
	return hasMySQLCode(err, mysqlDeadlock) || hasMySQLCode(err, mysqlRecordChanged)
}

func (m *mysql[K]) triggerSQL() string { return m.names.expand(mysqlTrigger) }
