// Package faults breaks things around real proxies, a real control plane and a real API server, under a load
// whose every request is counted. make faults and make soak run it, as root.
package faults
