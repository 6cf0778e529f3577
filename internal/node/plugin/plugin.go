//go:build linux

// Package plugin is Clew's CNI plugin, and the socket on which it hands a new pod to the node agent.
// The plugin has no credentials and knows nothing of pods. Whatever becomes of the agent, it lets a pod
// with a sidecar start, which holds itself back until it is captured. See [Holds] for ambient pods.
package plugin

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	cnitypes "github.com/containernetworking/cni/pkg/types"
	cniversion "github.com/containernetworking/cni/pkg/version"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/version"
)

// Config is the plugin's item in a CNI configuration list.
type Config struct {
	Type string `json:"type"`
	// Socket is the agent's, as a path on the node.
	Socket string `json:"socket"`
}

// input is a Config as a runtime passes it.
type input struct {
	Config
	Version string `json:"cniVersion"`
	// Result is that of the plugins before this one.
	Result json.RawMessage `json:"prevResult"`
}

// Versions returns those of the CNI specification that can chain plugins.
func Versions() []string { return cniversion.VersionsStartingFrom("0.3.0").SupportedVersions() }

// IsCalled reports whether a runtime has started this process as a plugin.
func IsCalled() bool { return os.Getenv("CNI_COMMAND") != "" }

// Main does what the runtime asks for, and exits if that fails.
func Main() {
	// The rules go with the pod's network namespace, so there is nothing to delete or to collect.
	nothing := func(*skel.CmdArgs) error { return nil }
	skel.PluginMainFuncs(skel.CNIFuncs{Add: add, Check: check, Del: nothing, GC: nothing, Status: nothing},
		cniversion.PluginSupports(Versions()...), "clew-node "+version.Get().Version)
}

func readInput(args *skel.CmdArgs) (in input, err error) {
	if err := json.Unmarshal(args.StdinData, &in); err != nil {
		return in, cnitypes.NewError(cnitypes.ErrDecodingFailure, "the plugin's configuration cannot be read", err.Error())
	}
	return in, nil
}

func add(args *skel.CmdArgs) error {
	in, err := readInput(args)
	if err != nil {
		return err
	}
	pod := podOf(args.Args)
	program, _ := os.Executable() // with none, there is no file beside it
	switch reply, err := ask(in.Socket, Request{Verb: Add, Pod: pod}, args.Netns); {
	case reply.Hold:
		return cnitypes.NewError(cnitypes.ErrTryAgainLater, reply.Error, "")
	case err != nil && isHeld(program+HoldsSuffix, pod.Namespace, time.Now()):
		return cnitypes.NewError(cnitypes.ErrTryAgainLater, "the pod may be in ambient mode, and Clew's node agent does not answer; run clew doctor", err.Error())
	case err != nil:
		fmt.Fprintln(os.Stderr, "clew-node: the agent did not answer, so a pod of the mesh will wait for it:", err)
	}
	if in.Result == nil {
		return json.NewEncoder(os.Stdout).Encode(map[string]string{"cniVersion": in.Version})
	}
	_, err = os.Stdout.Write(in.Result)
	return err
}

// check fails only if the agent says so, since a runtime may end a pod for it.
func check(args *skel.CmdArgs) error {
	in, err := readInput(args)
	if err != nil {
		return err
	}
	if reply, err := ask(in.Socket, Request{Verb: Check, Pod: podOf(args.Args)}, args.Netns); err == nil && reply.Error != "" {
		return cnitypes.NewError(cnitypes.ErrInternal, reply.Error, "")
	}
	return nil
}

// podOf reads CNI_ARGS. It is zero for a container that is not Kubernetes'.
func podOf(args string) (pod Pod) {
	for pair := range strings.SplitSeq(args, ";") {
		switch name, value, _ := strings.Cut(pair, "="); name {
		case "K8S_POD_NAMESPACE":
			pod.Namespace = value
		case "K8S_POD_NAME":
			pod.Name = value
		case "K8S_POD_UID":
			pod.UID = types.UID(value)
		}
	}
	return pod
}
