// Package gatewayapi holds the rules of Gateway API and of Ingress: which routes attach to which
// listeners, in what order their matches are tried, and what each object's status must say. It is pure,
// and speaks the plan's terms.
package gatewayapi
