// Package apitest runs a real API server with its etcd, and the real clew control, on the node of package
// netnstest. Nothing else of a cluster runs, so its users write pods' status and EndpointSlices themselves.
package apitest
