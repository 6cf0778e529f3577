package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/examples"
)

const initWelcome = `
In %s, try:

  clew check -f .   what is wrong with it, which is nothing yet
  clew test         whether requests fare as shop.clewtest says
  clew up -f .      run it; saving a file applies it
`

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FOLDER]",
		Short: "Write a small example mesh, with tests",
		Long: `Write a small example mesh, with tests, into a folder: by default the current one.

If any of its files is there already, nothing is written.`,
		Example: `  clew init shop && cd shop
  clew test
  clew up -f .`,
		Args: oneAtMost("folder"),
		RunE: func(cmd *cobra.Command, args []string) error {
			folder, where := ".", "this folder"
			if len(args) > 0 {
				folder, where = args[0], "that folder"
			}
			written, err := examples.WriteShop(folder)
			if err != nil {
				return err
			}
			for _, path := range written {
				fmt.Fprintln(cmd.OutOrStdout(), "wrote", path)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), initWelcome, where)
			return err
		},
	}
}
