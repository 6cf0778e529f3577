// Package netnstest gives tests pods with real network namespaces, on Linux. The tests run in a user,
// mount and network namespace of their own, which plays the node. It has no link to the machine's
// network, so nothing that they send can leave, and no rule of theirs reaches the machine's firewall.
package netnstest
