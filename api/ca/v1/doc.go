// Package cav1 is the protocol by which proxies get their certificates.
package cav1
