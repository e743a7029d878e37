// Package migration has the examples of docs/guides/migrating.md, as tests.
package migration
