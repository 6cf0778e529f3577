//go:build linux

package plugin

import (
	"encoding/json"
	"os"
	"slices"
	"time"
)

// HoldsSuffix makes the name of the file with a plugin's [Holds], which lies beside its program so as to
// outlast a restart of the node. There is none unless ambient mode is on.
const HoldsSuffix = ".ambient"

// briefAbsence is how long after the agent's last sign of life every pod waits for it. An agent that is gone
// for good must not stop its node.
const briefAbsence = 2 * time.Minute

// Holds says which pods may not start while the agent cannot be asked. An ambient pod has no container that
// could hold it back.
type Holds struct {
	// Ambient are the namespaces that are labelled, or have had a labelled pod on this node.
	Ambient []string `json:"ambient"`
	// Never are those whose pods the agent itself may be waiting for.
	Never []string `json:"never"`
}

// isHeld reports whether a pod of a namespace must wait for the agent, by the file at a path.
func isHeld(path, namespace string, now time.Time) bool {
	info, err := os.Stat(path)
	if err != nil || namespace == "" {
		return false
	}
	var holds Holds
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &holds) != nil {
		return false // it might hold back the agent that could mend it
	}
	return !slices.Contains(holds.Never, namespace) && (slices.Contains(holds.Ambient, namespace) || now.Sub(info.ModTime()) < briefAbsence)
}
