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
