// Package replicav1 is what the control plane's replicas ask each other.
package replicav1
