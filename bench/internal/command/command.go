// Package command is the main function of the benchmarks, which must stop their servers however they end.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
)

// Main calls run with a context that a signal ends, and exits with 1 if it fails.
func Main(name string, run func(ctx context.Context, args []string, out, progress io.Writer) error) {
	logging.Disable()              // go-redis logs every failed dial
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not skip the clean-up
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}
