// Command redlock is Quorate's command line.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{
		Use:           "redlock",
		Short:         "Locks on a majority of independent Redis masters",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(demoCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "redlock:", err)
		os.Exit(exitCode(err))
	}
}
