// Command redlock is Quorate's command line: flock across machines, and an
// operator's view of the masters. docs/reference/cli.md is its manual.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/redlock/internal/job"
)

func main() {
	job.ServeIfGuardian()
	logging.Disable()
	os.Exit(report(rootCommand().Execute()))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "redlock",
		Short: "Locks on a majority of independent Redis masters",
		Example: `  export REDLOCK_MASTERS=10.0.0.1:6379,10.0.0.2:6379,10.0.0.3:6379
  redlock init                          # once; waits until the masters can vote
  redlock run -n backup -- ./backup.sh  # on every machine; one at a time runs it
  redlock once v42 -- ./migrate.sh      # on every machine; it succeeds once
  redlock status
  redlock doctor`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("redlock {{.Version}}\n")
	d := newDeployment(root.PersistentFlags())
	root.AddCommand(runCommand(d), onceCommand(d), initCommand(d), readyCommand(d), statusCommand(d), doctorCommand(d), revokeCommand(d), demoCommand(d),
		&cobra.Command{
			Use:   "version",
			Short: "Print the version",
			Args:  cobra.NoArgs,
			Run:   func(*cobra.Command, []string) { fmt.Println("redlock", root.Version) },
		})
	completeNoFiles(root)
	unwrapFlags(root)
	// Left alone, help repeats an unknown topic as it is, password and all, and exits 0.
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, topic []string) error {
		_, _, err := root.Find(topic)
		return err
	}
	return root
}

func version() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
