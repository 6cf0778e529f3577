package kube

import (
	"path"
)

// What ambient mode adds to a cluster.
const (
	// NodeProxyApp is the value of [AppLabel] on the node proxy's DaemonSet and pods.
	NodeProxyApp = "clew-ambient"
	// CapturedAnnotation marks a pod whose traffic a node proxy has, and names that proxy's revision.
	// The control plane writes it.
	CapturedAnnotation = "clew/ambient"
)

// NodeProxy is the name of the node proxy's DaemonSet and ServiceAccount, which are in the installation's namespace.
func (i Installation) NodeProxy() string { return i.Revision.Qualify(NodeProxyApp) }

// NodeProxySocket is where the node agent hands pods to the node proxy. The path is the same on the node.
func (i Installation) NodeProxySocket() string {
	return path.Join(NodeSocketFolder, i.NodeProxy()+".sock")
}
