package fence

import (
	"errors"
	"slices"
	"strings"
)

// The codes of the databases' errors. They are read without importing a driver.
const (
	postgresActiveTransaction    = "25001"
	postgresSerializationFailure = "40001"
	postgresDeadlock             = "40P01"

	mysqlRecordChanged   = "1020"
	mysqlUnknownVariable = "1193"
	mysqlDeadlock        = "1213"
)

// postgresError is the error of pgx, and of lib/pq.
type postgresError interface {
	error
	SQLState() string
}

func sqlState(err error) string {
	if reply, found := errors.AsType[postgresError](err); found {
		return reply.SQLState()
	}
	return ""
}

// hasMySQLCode goes by the message, since the error of go-sql-driver/mysql has no method
// for its code. It reads only the start of each innermost error, where no user's text stands.
func hasMySQLCode(err error, code string) bool {
	if err == nil {
		return false
	}
	if inner := errors.Unwrap(err); inner != nil {
		return hasMySQLCode(inner, code)
	}
	if joined, is := err.(interface{ Unwrap() []error }); is {
		return slices.ContainsFunc(joined.Unwrap(), func(inner error) bool { return hasMySQLCode(inner, code) })
	}
	return strings.HasPrefix(err.Error(), "Error "+code+" (") || strings.HasPrefix(err.Error(), "Error "+code+":")
}
