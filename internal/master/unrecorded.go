package master

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// unrecorded keeps the master's own clients out of go-redis's global metrics. Those are labelled
// with a name that each client has to itself, and every look-up makes a client. So an application
// that records them would get new series for as long as it runs.
type unrecorded struct{}

// Enabled spares go-redis the work of measuring.
func (unrecorded) Enabled() bool { return false }

func (unrecorded) RecordOperationDuration(context.Context, time.Duration, redis.Cmder, int, error, redis.ConnInfo, int) {
}

func (unrecorded) RecordPipelineOperationDuration(context.Context, time.Duration, string, int, int, error, redis.ConnInfo, int) {
}

func (unrecorded) RecordConnectionCreateTime(context.Context, time.Duration, redis.ConnInfo) {}
func (unrecorded) RecordConnectionRelaxedTimeout(context.Context, int, redis.ConnInfo, string, string) {
}
func (unrecorded) RecordConnectionHandoff(context.Context, redis.ConnInfo, string)           {}
func (unrecorded) RecordError(context.Context, string, redis.ConnInfo, string, bool, int)    {}
func (unrecorded) RecordMaintenanceNotification(context.Context, redis.ConnInfo, string)     {}
func (unrecorded) RecordConnectionWaitTime(context.Context, time.Duration, redis.ConnInfo)   {}
func (unrecorded) RecordConnectionClosed(context.Context, redis.ConnInfo, string, error)     {}
func (unrecorded) RecordPubSubMessage(context.Context, redis.ConnInfo, string, string, bool) {}
func (unrecorded) RecordStreamLag(context.Context, time.Duration, redis.ConnInfo, string, string, string) {
}
