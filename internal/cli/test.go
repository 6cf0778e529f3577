package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect/suite"
	"github.com/clewmesh/clew/internal/printable"
)

type testFlags struct {
	meshFlags
	format   formatFlag
	coverage bool
	record   bool
}

func testCommand() *cobra.Command {
	var flags testFlags
	cmd := &cobra.Command{
		Use:   "test [-f PATH] [TESTFILE...]",
		Short: "Hold the mesh to the answers that you expect",
		Long: `Hold the mesh to the answers that you expect. Nothing is sent. The exit status
is 1 if a test fails.

A bare clew test, in a folder that has a *.clewtest file, is clew test -f .
Otherwise, without -f, the mesh is that of the cluster.

A TESTFILE is a file, a folder with *.clewtest files, or - for standard input.
With none, those in the folders of -f are run. A test file is YAML:

  version: 1
  tests:
  - name: beta testers get v2
    request:      # also method, claims, clientIp; lists multiply out
      from: [shop/web, shop/payments]
      url: http://reviews:9080/
      headers: {x-beta: "yes"}
    expect:       # also outcome, status, location, route, authority, path, timeout
      destinations: {host: reviews, subset: v2, percent: 100}
      allowed: true
      mtls: true`,
		Example: `  # Run the tests that lie beside the manifests, and see what they leave out
  clew test -f examples/shop --coverage

  # Write a first test file from what the mesh does today
  clew test -f deploy --record deploy/mesh.clewtest

  # Test a chart, for a CI system to show
  helm template ./chart | clew test -f - mesh.clewtest -o junit > report.xml`,
		RunE: flags.run,
	}
	flags.register(cmd)
	flags.format.register(cmd, junitFormat)
	cmd.Flags().BoolVar(&flags.coverage, "coverage", false, "list the rules of routes and policies that no test reaches")
	cmd.Flags().BoolVar(&flags.record, "record", false, "write what the mesh does now to TESTFILE, which must be new, or to standard output")
	return cmd
}

func (f *testFlags) run(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && !f.record && !f.namesSource(cmd) {
		if !suite.LiesIn(".") {
			return usageError(cmd, errors.New("this folder has no "+suite.Extension+" file; name the mesh's files with -f, or a test file to run on the cluster"))
		}
		sayf(cmd, "Testing the files of this folder, as with -f .")
		f.Paths = []string{"."}
	}
	if len(f.Paths) == 0 {
		f.takeNamespaceFromKubeconfig(cmd)
	}
	if f.record {
		return f.runRecord(cmd, args)
	}
	if slices.Contains(args, files.StandardInput) && slices.Contains(f.Paths, files.StandardInput) {
		return usageError(cmd, errors.New("standard input can hold the mesh or the tests, but not both"))
	}
	mesh, read, meshErr := f.load(cmd)
	paths, err := f.testFiles(args)
	if err != nil {
		return err
	}
	if len(paths) == 0 && meshErr == nil {
		return usageError(cmd, errors.New("name a test file, or write a first one with --record"))
	}
	tests, err := suite.Load(paths, f.Namespace, cmd.InOrStdin())
	if err := errors.Join(meshErr, err); err != nil {
		return err
	}
	report, err := suite.Run(mesh, tests)
	printInvalid(cmd, read.Objects, read.Findings, mesh.Findings())
	if err != nil {
		return err
	}
	switch out := cmd.OutOrStdout(); f.format.chosen {
	case jsonFormat:
		err = printJSON(out, newTestsJSON(report, f.coverage), "  ")
	case junitFormat:
		err = printJUnit(out, report)
		fmt.Fprint(cmd.ErrOrStderr(), describeTests(report, f.coverage)) // for the log of the job
	default:
		_, err = fmt.Fprint(out, describeTests(report, f.coverage))
	}
	if err == nil && report.Failed() > 0 {
		return errAnswerIsNo
	}
	return err
}

// testFiles returns those that are named or, with none, those that lie among the manifests.
func (f *testFlags) testFiles(named []string) (paths []string, err error) {
	if len(named) > 0 {
		return named, nil
	}
	for _, folder := range f.Paths {
		found, failure := suite.Find(folder)
		paths, err = append(paths, found...), errors.Join(err, failure)
	}
	return paths, err
}

func (f *testFlags) runRecord(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 1:
		return usageError(cmd, fmt.Errorf("--record writes one file, not %d", len(args)))
	case f.format.chosen != textFormat:
		return usageError(cmd, errors.New("--record writes a test file, so it does not go with -o"))
	}
	mesh, read, err := f.load(cmd)
	if err != nil {
		return err
	}
	recording, err := suite.Record(mesh)
	printInvalid(cmd, read.Objects, read.Findings, mesh.Findings())
	if err != nil {
		return err
	}
	if len(args) == 0 || args[0] == files.StandardInput {
		_, err = cmd.OutOrStdout().Write(recording.Text)
	} else {
		err = writeNewFile(args[0], recording.Text)
	}
	if err != nil {
		return err
	}
	log := cmd.ErrOrStderr()
	for _, gap := range recording.Gaps {
		at := read.Objects.Position(gap.Object, gap.Field).String()
		if at != "" {
			at += ": "
		}
		fmt.Fprintln(log, printable.Line(at+"not exhaustive: "+gap.Message))
	}
	report := recording.Report
	fmt.Fprintf(log, "%sRecorded %s, with %s.\n", describeCoverage(report.Coverage), counted(len(report.Results), "test"), counted(report.Requests(), "request"))
	return nil
}

func writeNewFile(name string, text []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and --record overwrites nothing; name a new file, or none for standard output", name)
	} else if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(name) // half of the tests would pass for all
	}
	return err
}
