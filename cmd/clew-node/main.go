//go:build linux

// Clew-node is what Clew runs on a node: the agent that sets up pods' capture and, once that has copied
// it among the node's CNI plugins, the plugin that hands it new pods.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/node"
	"github.com/clewmesh/clew/internal/node/plugin"
	"github.com/clewmesh/clew/internal/version"
)

const usage = `Usage: clew-node COMMAND

  agent [--revision NAME]   run as the node's agent, in the DaemonSet that clew install makes
    --ambient                   also capture labelled pods for the node's proxy
    --exclude-namespaces A,B    never capture these, nor hold their pods back
    --own-namespaces A,B        never hold these namespaces' pods back
  version                   print the version

With CNI_COMMAND in its environment, it is a CNI plugin.
`

var errUsage = errors.New("usage")

func main() {
	if plugin.IsCalled() {
		plugin.Main()
		return
	}
	switch err := run(os.Args[1:]); {
	case errors.Is(err, errUsage):
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "clew-node:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) > 0 && args[0] == "agent":
		return runAgent(args[1:])
	case len(args) != 1:
		return errUsage
	case args[0] == "version":
		fmt.Println(version.Get().Version)
	case args[0] == "help" || args[0] == "--help" || args[0] == "-h":
		fmt.Print(usage)
	default:
		return errUsage
	}
	return nil
}

func runAgent(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	flags := flag.NewFlagSet("agent", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	revision := flags.String("revision", string(kube.DefaultRevision), "")
	ambient, excluded, own := flags.Bool("ambient", false, ""), flags.String("exclude-namespaces", "", ""), flags.String("own-namespaces", "", "")
	if flags.Parse(args) != nil || flags.NArg() > 0 {
		return errUsage
	}
	for _, name := range []string{kube.NodeNameVariable, bootstrap.PodNamespaceVariable, bootstrap.PodNameVariable, kube.PodUIDVariable} {
		if os.Getenv(name) == "" {
			return fmt.Errorf("%s is not set; clew install sets it", name)
		}
	}
	config := node.Config{
		Revision: kube.Revision(*revision),
		Node:     os.Getenv(kube.NodeNameVariable),
		Self:     plugin.Pod{Namespace: os.Getenv(bootstrap.PodNamespaceVariable), Name: os.Getenv(bootstrap.PodNameVariable), UID: types.UID(os.Getenv(kube.PodUIDVariable))},
		Program:  "/proc/self/exe",
		Host:     node.Host{Bin: kube.NodeBinFolder, Conf: kube.NodeConfFolder, Proc: kube.NodeProcFolder, Sockets: kube.NodeSocketFolder},
		Log:      slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}
	if *ambient {
		config.Ambient = &node.Ambient{Excluded: strings.Split(*excluded, ","), Own: append(strings.Split(*own, ","), config.Self.Namespace)}
	}
	klog.SetSlogLogger(config.Log)
	cluster, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	if config.Cluster, err = kubernetes.NewForConfig(kube.Configure(cluster, kube.NodeApp)); err != nil {
		return err
	}
	if config.Monitoring, err = net.Listen("tcp", fmt.Sprint(":", kube.MonitoringPort)); err != nil {
		return err
	}
	return node.Run(ctx, config)
}
