package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/redlock/internal/demo"
)

var errInterrupted = errors.New("interrupted; the demo's masters are stopped")

func demoCommand(d *deployment) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Sell a limited stock while masters fail, and check the result",
		Long: `Start five masters, and sell a limited stock from competing clients while two
masters are killed and one is restarted empty. The exit status is 0 only if
exactly the stock was sold.

The masters are redis-server processes if that is on PATH, and embedded
miniredis servers if not. They listen on loopback, and end with the demo.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if d.bestEffort.on {
				return errors.New("the demo shows strict locks, as best-effort ones could oversell its stock: leave --best-effort out")
			}
			signal.Ignore(syscall.SIGPIPE) // `demo | head` must still stop its masters
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			err := demo.Run(ctx, cmd.OutOrStdout())
			if err != nil && ctx.Err() != nil {
				return &exitError{code: exitSignal + int(syscall.SIGINT), cause: errInterrupted}
			}
			if err != nil {
				return &exitError{code: exitFailure, cause: err}
			}
			return nil
		},
	}
}
