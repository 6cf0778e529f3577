package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/version"
)

func versionCommand() *cobra.Command {
	var format formatFlag
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print Clew's version",
		Example:           "  clew version\n  clew version -o json",
		Args:              noArguments(""),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info := version.Get()
			if format.chosen == jsonFormat {
				return printJSON(cmd.OutOrStdout(), info, "")
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "clew %s (%s, %s)\n", info.Version, info.Go, info.Platform)
			return err
		},
	}
	format.register(cmd)
	return cmd
}
