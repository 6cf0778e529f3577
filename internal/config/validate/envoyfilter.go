package validate

import (
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

const connectionManager = "envoy.filters.network.http_connection_manager"

func (c *checker) envoyFilter(filter *networking.EnvoyFilter) {
	c.workloadSelector(filter.WorkloadSelector)
	c.targetRefs(filter.TargetRefs, c.anyTarget)
	for i, patch := range filter.ConfigPatches {
		path := config.Path("spec.configPatches").Index(i)
		waypoint, at := patch.Match.GetWaypoint(), path.Field("match").Field("waypoint")
		if patch.Match.GetContext() == networking.EnvoyFilter_WAYPOINT {
			c.require(waypoint != nil, at, "is required in the context WAYPOINT")
			c.optionalPort(waypoint.GetPortNumber(), at.Field("portNumber"))
		} else if c.require(waypoint == nil, at, "is only for the context WAYPOINT") {
			c.require(patch.ApplyTo != networking.EnvoyFilter_INVALID, path.Field("applyTo"), "is required")
			c.envoyMatch(patch.Match, patch.ApplyTo, path.Field("match"))
			c.envoyPatch(patch.Patch, path.Field("patch"))
		}
	}
}

func (c *checker) envoyMatch(match *networking.EnvoyFilter_EnvoyConfigObjectMatch, applyTo networking.EnvoyFilter_ApplyTo, path config.Path) {
	// Istio passes over a longer one.
	if version := match.GetProxy().GetProxyVersion(); version != "" && len(version) <= maxRegexLength {
		c.regex(version, path.Field("proxy").Field("proxyVersion"))
	}
	if match.GetObjectTypes() == nil {
		return
	}
	const mismatch = "can have only %s where applyTo is %s"
	switch applyTo {
	case networking.EnvoyFilter_LISTENER, networking.EnvoyFilter_FILTER_CHAIN, networking.EnvoyFilter_NETWORK_FILTER, networking.EnvoyFilter_HTTP_FILTER:
		c.require(match.GetListener() != nil, path, mismatch, "listener", applyTo)
		filter, at := match.GetListener().GetFilterChain().GetFilter(), path.Field("listener").Field("filterChain").Field("filter")
		if filter != nil && c.require(filter.Name != "", at.Field("name"), "is required") && filter.SubFilter != nil {
			c.require(applyTo == networking.EnvoyFilter_HTTP_FILTER, at.Field("subFilter"), "is only for applyTo HTTP_FILTER")
			c.require(filter.Name == connectionManager || filter.Name == "envoy.http_connection_manager", at.Field("name"), "must be %s to have a subFilter", connectionManager)
			c.require(filter.SubFilter.Name != "", at.Field("subFilter").Field("name"), "is required")
		}
	case networking.EnvoyFilter_ROUTE_CONFIGURATION, networking.EnvoyFilter_VIRTUAL_HOST, networking.EnvoyFilter_HTTP_ROUTE:
		c.require(match.GetRouteConfiguration() != nil, path, mismatch, "routeConfiguration", applyTo)
	case networking.EnvoyFilter_CLUSTER:
		c.require(match.GetCluster() != nil, path, mismatch, "cluster", applyTo)
	default:
	}
}

func (c *checker) envoyPatch(patch *networking.EnvoyFilter_Patch, path config.Path) {
	if !c.require(patch != nil, path, "is required") || !c.require(patch.Operation != networking.EnvoyFilter_Patch_INVALID, path.Field("operation"), "is required") {
		return
	}
	c.require(patch.Value != nil || patch.Operation == networking.EnvoyFilter_Patch_REMOVE, path.Field("value"), "is required, unless the operation is REMOVE")
	for _, field := range []string{"typed_config", "typedConfig"} {
		c.typedConfig(patch.Value.GetFields()[field].GetStructValue(), path.Field("value").Field(field))
	}
}

// typedConfig checks what can be told without Envoy's own schemas.
func (c *checker) typedConfig(typed *structpb.Struct, path config.Path) {
	if typed == nil {
		return
	}
	url := typed.Fields["@type"].GetStringValue()
	if at, name := path.Field("@type"), url[strings.LastIndexByte(url, '/')+1:]; c.require(name != "", at, "is required") {
		c.require(!strings.HasPrefix(name, "envoy.") || !strings.Contains(name, ".v2."), at, "%q is of Envoy's v2 API, which is gone; use v3", name)
	}
}
