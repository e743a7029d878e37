// Package dbtest tests package fence on PostgreSQL and MariaDB, through database/sql, pgx
// and GORM. It is a module of its own, so that none of those enters the library's go.mod.
package dbtest
