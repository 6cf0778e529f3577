package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/clewmesh/clew/internal/suggest"
)

// noArguments is for a command that takes none, where cobra would call one an unknown command. meant is
// the flag that such a word most likely belongs to, or "".
func noArguments(meant string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return nil
		case meant == "":
			return usageError(cmd, fmt.Errorf("%s takes no arguments, and was given %q", cmd.Name(), args[0]))
		}
		return fmt.Errorf("%s takes no arguments; did you mean %s %s?", cmd.Name(), meant, args[0])
	}
}

func oneAtMost(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return usageError(cmd, fmt.Errorf("name one %s at most", what))
		}
		return nil
	}
}

// addCompletion adds cobra's own command ahead of time, so that it refuses an argument as the others do.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it was just added
	for _, shell := range completion.Commands() {
		shell.Args = noArguments("")
	}
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		if hint := suggest.Hint("--"+unknown.GetSpecifiedName(), names); hint != "" {
			return fmt.Errorf("%w%s", err, hint)
		}
	}
	return usageError(cmd, err)
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, with); err != nil {
		panic(err) // only for a flag that does not exist
	}
}

func flagNames(flags *pflag.FlagSet) map[string]bool {
	names := map[string]bool{}
	flags.VisitAll(func(flag *pflag.Flag) { names[flag.Name] = true })
	return names
}
