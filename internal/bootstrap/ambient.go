package bootstrap

// The label by which a namespace or a pod asks for ambient mode, or a pod opts out of it.
const (
	DataplaneLabel   = "istio.io/dataplane-mode"
	AmbientDataplane = "ambient"
	NoDataplane      = "none"
)

// WantsAmbient reports whether the labels of a pod and of its namespace put it in ambient mode. One
// that has a proxy of its own is left alone, whatever they say.
func WantsAmbient(pod, namespace map[string]string) bool {
	return pod[DataplaneLabel] == AmbientDataplane || namespace[DataplaneLabel] == AmbientDataplane && pod[DataplaneLabel] != NoDataplane
}

// The addresses from which an ambient pod sees the kubelet's probes come. They are Istio's, which users'
// NetworkPolicies name. The node's own address would not do: traffic from anywhere may be given that.
const (
	ProbeSource  = "169.254.7.127"
	ProbeSource6 = "fd16:9254:7127:1337:ffff:ffff:ffff:ffff"
)
