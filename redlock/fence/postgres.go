package fence

import (
	"context"
	"database/sql"
)

var postgresNames = nameRules{
	quote:      `"`,
	longest:    63, // a longer name is cut short
	unit:       "bytes",
	length:     func(name string) int { return len(name) },
	sameColumn: func(a, b string) bool { return a == b },
}

// The trigger runs before the update, since one after it misses a row that changes
// its partition. The column is an argument, so that no name stands inside a string.
const postgresTrigger = `CREATE OR REPLACE FUNCTION {schema}{trigger}() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE check_violation USING MESSAGE = format('fence: the token cannot fall from %s to %s',
    COALESCE(to_jsonb(OLD) ->> TG_ARGV[0], '0'), COALESCE(to_jsonb(NEW) ->> TG_ARGV[0], '0'));
END
$$;
CREATE TRIGGER {trigger} BEFORE UPDATE ON {table} FOR EACH ROW
WHEN (COALESCE(NEW.{mark}, 0) < COALESCE(OLD.{mark}, 0))
EXECUTE FUNCTION {schema}{trigger}({mark})`

// postgres is the dialect of PostgreSQL.
type postgres[K any] struct {
	names                                            names
	readSQL, lockSQL, claimSQL, raiseSQL, advanceSQL string
}

func postgresRows[K any](table, keyColumn, markColumn string) (rows[K], error) {
	n, err := postgresNames.parse(table, keyColumn, markColumn)
	if err != nil {
		return rows[K]{}, err
	}
	const read = "SELECT COALESCE({mark}, 0) FROM {table} WHERE {key} = $1"
	return rows[K]{table: n.table, dialect: &postgres[K]{
		names:      n,
		readSQL:    n.expand(read),
		lockSQL:    n.expand(read + " FOR NO KEY UPDATE"),
		claimSQL:   n.expand("UPDATE {table} SET {mark} = $1 WHERE {key} = $2 AND COALESCE({mark}, 0) <= $1"),
		raiseSQL:   n.expand("UPDATE {table} SET {mark} = $1 WHERE {key} = $2 AND COALESCE({mark}, 0) < $1"),
		advanceSQL: n.expand("UPDATE {table} SET {mark} = $1 WHERE {key} = $2 AND COALESCE({mark}, 0) = $3"),
	}}, nil
}

// checkTable has nothing to refuse, as every table of PostgreSQL has transactions.
func (*postgres[K]) checkTable(context.Context, session) error { return nil }

// claimForCaller needs no more than claim. Every claim writes the row, so PostgreSQL itself
// aborts one whose snapshot misses a previous holder.
func (p *postgres[K]) claimForCaller(ctx context.Context, s session, key K, token int64) error {
	return p.claim(ctx, s, key, token)
}

func (p *postgres[K]) claim(ctx context.Context, s session, key K, token int64) error {
	matched, err := s.exec(ctx, p.claimSQL, token, key)
	if err != nil || matched > 0 {
		return err
	}
	seen, err := p.readMark(ctx, s, key)
	if err != nil {
		return err
	}
	if seen <= token { // inserted since the claim looked for it
		return sql.ErrNoRows
	}
	return stale(token, seen)
}

func (p *postgres[K]) raise(ctx context.Context, s session, key K, token int64) error {
	_, err := s.exec(ctx, p.raiseSQL, token, key)
	return err
}

func (p *postgres[K]) readMark(ctx context.Context, s session, key K) (mark int64, err error) {
	err = s.queryRow(ctx, p.readSQL, key).Scan(&mark)
	return mark, err
}

func (p *postgres[K]) lockMark(ctx context.Context, s session, key K) (mark int64, err error) {
	err = s.queryRow(ctx, p.lockSQL, key).Scan(&mark)
	return mark, err
}

func (p *postgres[K]) advance(ctx context.Context, s session, key K, version int64) (int64, error) {
	return s.exec(ctx, p.advanceSQL, version+1, key, version)
}

func (*postgres[K]) aborted(err error) bool {
	state := sqlState(err)
	return state == postgresSerializationFailure || state == postgresDeadlock
}

func (p *postgres[K]) triggerSQL() string { return p.names.expand(postgresTrigger) }
