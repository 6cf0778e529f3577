// Package cli is the clew command: its flags and its printing.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/version"
)

// The exit statuses of a command whose answer is no, and of one that could not do its job.
const (
	exitNo     = 1
	exitFailed = 2
)

// errAnswerIsNo ends a command that has said all there is to say.
var errAnswerIsNo = errors.New("the answer is no")

// exitStatus ends a command with the status of another program, which it ran for the user.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Run runs the command that args name, and returns its exit status.
func Run(ctx context.Context, args []string, streams Streams) int {
	root := &cobra.Command{
		Use:   "clew",
		Short: "A service mesh that runs from Istio's files and explains itself",
		Example: `  # Run a mesh on this machine
  clew up -f examples/shop

  # Ask why a request goes where it goes
  clew explain -f examples/shop --from shop/web http://reviews:9080/`,
		Version:       version.Get().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		initCommand(),
		upCommand(),
		dashboardCommand(),
		explainCommand(),
		checkCommand(),
		testCommand(),
		diffCommand(),
		injectCommand(),
		statusCommand(),
		tapCommand(),
		topCommand(),
		debugCommand(),
		caCommand(),
		doctorCommand(),
		controlCommand(),
		installCommand(),
		upgradeCommand(),
		uninstallCommand(),
		versionCommand(),
	)
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)
	root.SetFlagErrorFunc(flagError)
	addCompletion(root)
	if err := root.ExecuteContext(ctx); errors.Is(err, errAnswerIsNo) {
		return exitNo
	} else if status, passed := errors.AsType[exitStatus](err); passed {
		return int(status)
	} else if err != nil {
		printError(streams.Err, err)
		return exitFailed
	}
	return 0
}
