// Package planv1 is the plan: the one contract between Clew's control plane and its proxies.
//
// Running proxies read what a newer control plane writes, so fields are added and never renumbered.
package planv1
