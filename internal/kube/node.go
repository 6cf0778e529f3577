package kube

// Where the node agent's container has its node's folders. The installer mounts them.
const (
	NodeBinFolder  = "/host/opt/cni/bin"
	NodeConfFolder = "/host/etc/cni/net.d"
	NodeProcFolder = "/host/proc"
	// NodeSocketFolder has the same path on the node, where the CNI plugin looks for the agent.
	NodeSocketFolder = "/var/run/clew"
)

// The variables that tell the node agent where it runs, beside its pod's name and namespace.
const (
	NodeNameVariable = "NODE_NAME"
	PodUIDVariable   = "POD_UID"
)
