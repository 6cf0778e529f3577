// Package podtest runs programs in the pods of package netnstest, clew-proxy among them, and measures
// what they use. It works on Linux.
package podtest
