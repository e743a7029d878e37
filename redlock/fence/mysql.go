package fence

import (
	"context"
	"database/sql/driver"
	"fmt"
	"reflect"
	"strconv"
	"strings"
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

// mysql is the dialect of MySQL and MariaDB.
type mysql[K any] struct {
	names                                  names
	readSQL, lockSQL, storeSQL, advanceSQL string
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
		storeSQL:   n.expand("UPDATE {table} SET {mark} = ? WHERE {key} = ? AND COALESCE({mark}, 0) < ?"),
		advanceSQL: n.expand("UPDATE {table} SET {mark} = ? WHERE {key} = ? AND COALESCE({mark}, 0) = ?"),
	}}, nil
}

// claim decides by a locking read, which sees past the transaction's snapshot. An
// UPDATE's count cannot decide: it is 0 for a holder's second claim, as for a stale one.
func (m *mysql[K]) claim(ctx context.Context, s session, key K, token int64) error {
	seen, err := m.read(ctx, s, m.lockSQL, key)
	switch {
	case err != nil:
		return err
	case seen > token:
		return stale(token, seen)
	case seen == token:
		return nil
	}
	return m.store(ctx, s, key, token)
}

// store lowers no token, as the key 7 may also match the row "7.0". It reads the token back:
// outside strict mode a narrow column keeps its own maximum, and would then admit every token.
func (m *mysql[K]) store(ctx context.Context, s session, key K, token int64) error {
	if _, err := s.exec(ctx, m.storeSQL, token, key, token); err != nil {
		return err
	}
	kept, err := m.read(ctx, s, m.lockSQL, key)
	if err == nil && kept != token {
		return fmt.Errorf("%w: the column %s kept %d in place of %d; make it a BIGINT", redlock.ErrConfig, m.names.mark, kept, token)
	}
	return err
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

func (m *mysql[K]) triggerSQL() string { return m.names.expand(mysqlTrigger) }
