package fence

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

func transactOnPostgres(ctx context.Context, db *sql.DB, level isolation, body func(*sql.Tx) error) error {
	return transactAt(ctx, db, sql.LevelDefault, func(tx *sql.Tx) error {
		if err := isolateOnPostgres(ctx, sqlSession{tx}, level); err != nil {
			return err
		}
		return body(tx)
	})
}

// isolateOnPostgres must come first in its transaction. It asks before it sets the level,
// because an application that is set up for SERIALIZABLE must not get less.
func isolateOnPostgres(ctx context.Context, s session, level isolation) error {
	if level == ordinary {
		return nil
	}
	var current string
	if err := s.queryRow(ctx, "SHOW transaction_isolation").Scan(&current); err != nil {
		return err
	}
	if current == "serializable" {
		return nil
	}
	_, err := s.exec(ctx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	if sqlState(err) == postgresActiveTransaction { // the pool was a transaction, and gave a savepoint
		return errNoSnapshot
	}
	return err
}

// transactOnMySQL gets a snapshot from MariaDB's innodb_snapshot_isolation. Without that,
// REPEATABLE READ lets a transaction write over a change that it has not seen.
func transactOnMySQL(ctx context.Context, db *sql.DB, level isolation, body func(*sql.Tx) error) error {
	if level == ordinary {
		return transactAt(ctx, db, sql.LevelReadCommitted, body)
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var alreadyOn bool
	switch err := conn.QueryRowContext(ctx, "SELECT @@innodb_snapshot_isolation").Scan(&alreadyOn); {
	case hasMySQLCode(err, mysqlUnknownVariable):
		return errNoSnapshot
	case err != nil:
		return err
	}
	if !alreadyOn {
		defer endSnapshotIsolation(ctx, conn)
		if _, err := conn.ExecContext(ctx, "SET SESSION innodb_snapshot_isolation = ON"); err != nil {
			return err
		}
	}
	return transactAt(ctx, conn, sql.LevelRepeatableRead, body)
}

// endSnapshotIsolation keeps the setting from the application's own transactions. If it
// cannot be reset, as when ctx has ended, the pool is told to drop the connection.
func endSnapshotIsolation(ctx context.Context, conn *sql.Conn) {
	if _, err := conn.ExecContext(ctx, "SET SESSION innodb_snapshot_isolation = OFF"); err != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
}
