package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// completeNoFiles keeps the shell from offering file names where cmd and its subcommands
// name no completion. cobra's own setting would raise every importer's cobra to 1.10.
func completeNoFiles(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if _, isFile := flag.Annotations[cobra.BashCompFilenameExt]; !isFile {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.NoFileCompletions) // fails only if the flag has its own
		}
	})
	for _, sub := range cmd.Commands() {
		completeNoFiles(sub)
	}
}
