package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/promtext"
)

const (
	unknown = "unknown"
	// overflow stands for the peers, services and values that have found no room.
	overflow = "overflow"
)

type label struct{ name, value string }

// labelWriter writes out the labels of several series. Where they are the same, so is their memory.
type labelWriter struct {
	rules *rules
	text  []byte
	last  promtext.Labels
}

func (w *labelWriter) write(f family, k *key) promtext.Labels {
	var labels []label
	if f.isOfRoutes() {
		labels = routeLabels(k)
	} else {
		labels = w.rules.sideOf(k).relabel(f, k, istioLabels(w.rules.own, k))
	}
	// To Prometheus an empty label is none and their order is nothing, and of two equal samples it drops one.
	labels = slices.DeleteFunc(labels, func(l label) bool { return l.value == "" })
	slices.SortFunc(labels, func(a, b label) int { return cmp.Compare(a.name, b.name) })
	w.text = w.text[:0]
	for _, l := range labels {
		w.text = promtext.AppendLabel(w.text, l.name, l.value)
	}
	if string(w.text) != string(w.last) {
		w.last = promtext.Labels(w.text)
	}
	return w.last
}

func routeLabels(k *key) []label {
	prefix, service := k.statPrefix, cmp.Or(k.service, unknown)
	if k.overflow {
		prefix, service = overflow, overflow
	}
	return []label{
		{"stat_prefix", prefix}, {"destination_service", service},
		{"response_code", strconv.Itoa(k.status)}, {"grpc_response_status", k.grpcStatus()}, {"response_flags", cmp.Or(k.flags.String(), "-")},
	}
}

func istioLabels(own plan.Party, k *key) []label {
	if !k.mtls {
		own.Principal = ""
	}
	peer, host, name, namespace := k.peer.Party(), overflow, overflow, overflow
	if k.overflow {
		peer = plan.Party{Namespace: overflow, Workload: overflow, App: overflow, Version: overflow, Name: overflow, Revision: overflow}
	} else {
		host, name, namespace = k.calledService(own)
	}
	reporter, source, destination, security := "source", own, peer, unknown
	if k.arriving {
		if reporter, source, destination, security = "destination", peer, own, "none"; k.mtls {
			security = "mutual_tls"
		}
	}
	labels := slices.Concat([]label{{"reporter", reporter}}, partyLabels("source_", source), partyLabels("destination_", destination), []label{
		{"destination_service", host}, {"destination_service_name", name}, {"destination_service_namespace", namespace},
	})
	switch k.group {
	case messages:
		return labels
	case connections:
		labels = append(labels, label{"request_protocol", "tcp"})
	case requests:
		protocol := "http"
		if k.grpc {
			protocol = "grpc"
		}
		labels = append(labels, label{"request_protocol", protocol}, label{"response_code", strconv.Itoa(k.status)}, label{"grpc_response_status", k.grpcStatus()})
	}
	return append(labels, label{"response_flags", cmp.Or(k.flags.String(), "-")}, label{"connection_security_policy", security})
}

func partyLabels(prefix string, p plan.Party) []label {
	principal, in := unknown, unknown
	if p.Principal != "" {
		principal = plan.IdentityScheme + p.Principal
	}
	if p.Workload != "" {
		in = plan.ClusterID
	}
	return []label{
		{prefix + "workload", cmp.Or(p.Workload, unknown)}, {prefix + "workload_namespace", cmp.Or(p.Namespace, unknown)},
		{prefix + "principal", principal}, {prefix + "app", cmp.Or(p.App, unknown)}, {prefix + "version", cmp.Or(p.Version, unknown)},
		{prefix + "canonical_service", cmp.Or(p.Name, unknown)}, {prefix + "canonical_revision", cmp.Or(p.Revision, "latest")},
		{prefix + "cluster", in},
	}
}

// calledService names the service as Istio does, but that a Host header never stands in for an unknown one.
func (k *key) calledService(own plan.Party) (host, name, namespace string) {
	host, name, namespace = k.service, k.service, k.serviceNamespace
	if parts := strings.SplitN(host, ".", 4); len(parts) == 4 && parts[2] == "svc" {
		name, namespace = parts[0], cmp.Or(namespace, parts[1])
	}
	switch {
	case k.arriving:
		return cmp.Or(host, own.Name), cmp.Or(name, "InboundPassthroughCluster"), own.Namespace
	case k.passedThrough:
		name = "PassthroughCluster"
	case k.blocked:
		name = "BlackHoleCluster"
	}
	return cmp.Or(host, unknown), cmp.Or(name, unknown), cmp.Or(namespace, k.peer.Party().Namespace, unknown)
}

func (k *key) grpcStatus() string {
	if !k.grpc || k.status == 0 {
		return ""
	}
	return strconv.Itoa(int(k.code))
}
