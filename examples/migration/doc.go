// Package migration has the examples of docs/migration.md, as tests.
package migration
