// Package ambient tests the node agent and the node proxy together, on pods with real network namespaces.
package ambient
