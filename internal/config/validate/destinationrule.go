package validate

import (
	"math/big"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

const maxMaglevSize = 5000011

func (c *checker) destinationRule(rule *networking.DestinationRule) {
	c.host(rule.Host, "spec.host")
	c.exportTo(rule.ExportTo, false)
	c.selector(rule.WorkloadSelector.GetMatchLabels(), "spec.workloadSelector.matchLabels")
	c.trafficPolicy(rule.TrafficPolicy, "spec.trafficPolicy")
	for i, subset := range rule.Subsets {
		path := config.Path("spec.subsets").Index(i)
		c.require(isLabel(subset.Name), path.Field("name"), "%q must be letters, digits and -", subset.Name)
		c.trafficPolicy(subset.TrafficPolicy, path.Field("trafficPolicy"))
	}
}

// portSettings is what a traffic policy and its entries for ports have in common.
type portSettings interface {
	GetLoadBalancer() *networking.LoadBalancerSettings
	GetConnectionPool() *networking.ConnectionPoolSettings
	GetOutlierDetection() *networking.OutlierDetection
	GetTls() *networking.ClientTLSSettings
}

func (c *checker) trafficPolicy(policy *networking.TrafficPolicy, path config.Path) {
	if policy == nil || !c.require(proto.Size(policy) > 0, path, "must have at least one field") {
		return
	}
	c.portSettings(policy, path)
	for i, entry := range policy.PortLevelSettings {
		at := path.Field("portLevelSettings").Index(i)
		c.require(entry.GetPort() != nil, at.Field("port"), "is required")
		c.require(entry.GetLoadBalancer() != nil || entry.GetConnectionPool() != nil || entry.GetOutlierDetection() != nil || entry.GetTls() != nil,
			at, "must have at least one field beside port")
		c.portSettings(entry, at)
	}
	c.upToAHundred(policy.RetryBudget.GetPercent().GetValue(), path.Field("retryBudget").Field("percent"))
	if tunnel, at := policy.Tunnel, path.Field("tunnel"); tunnel != nil {
		c.require(policy.ProxyProtocol == nil, at, "cannot be set together with proxyProtocol")
		c.require(tunnel.Protocol == "" || tunnel.Protocol == "CONNECT" || tunnel.Protocol == "POST", at.Field("protocol"), "must be CONNECT or POST")
		c.require(!strings.Contains(tunnel.TargetHost, "*"), at.Field("targetHost"), "takes no wildcard")
		c.host(tunnel.TargetHost, at.Field("targetHost"))
		c.port(tunnel.TargetPort, at.Field("targetPort"))
	}
}

func (c *checker) portSettings(settings portSettings, path config.Path) {
	c.loadBalancer(settings.GetLoadBalancer(), path.Field("loadBalancer"))
	c.poolSettings(settings.GetConnectionPool(), path.Field("connectionPool"))
	c.outlierDetection(settings.GetOutlierDetection(), path.Field("outlierDetection"))
	c.clientTLS(settings.GetTls(), path.Field("tls"))
}

func (c *checker) upToAHundred(value float64, path config.Path) {
	c.require(value >= 0 && value <= 100, path, "%v is not between 0 and 100", value)
}

// wholeMilliseconds judges a duration, which may be nil.
func (c *checker) wholeMilliseconds(d *durationpb.Duration, path config.Path) {
	c.require(d == nil || d.AsDuration() >= time.Millisecond && d.AsDuration()%time.Millisecond == 0, path, "must be 1ms or more, in whole milliseconds")
}

func (c *checker) loadBalancer(settings *networking.LoadBalancerSettings, path config.Path) {
	if settings == nil {
		return
	}
	c.consistentHash(settings.GetConsistentHash(), path.Field("consistentHash"))
	c.localitySetting(settings.LocalityLbSetting, path.Field("localityLbSetting"))
	c.zoneAwareSetting(settings.ZoneAwareLbSetting, path.Field("zoneAwareLbSetting"))
	c.require(settings.LocalityLbSetting == nil || settings.ZoneAwareLbSetting == nil, path.Field("zoneAwareLbSetting"), "cannot be set together with localityLbSetting")
	if warmup, at := settings.Warmup, path.Field("warmup"); warmup != nil {
		c.require(warmup.Duration != nil, at.Field("duration"), "is required")
		c.wholeMilliseconds(warmup.Duration, at.Field("duration"))
		c.upToAHundred(warmup.MinimumPercent.GetValue(), at.Field("minimumPercent"))
		c.require(warmup.Aggression == nil || warmup.Aggression.Value > 0, at.Field("aggression"), "must be more than 0")
	}
}

func (c *checker) consistentHash(hash *networking.LoadBalancerSettings_ConsistentHashLB, path config.Path) {
	c.require(hash.GetMinimumRingSize() == 0 || hash.GetHashAlgorithm() == nil, //nolint:staticcheck // deprecated, and still obeyed
		path.Field("minimumRingSize"), "cannot be set together with ringHash or maglev")
	if maglev := hash.GetMaglev(); maglev != nil {
		c.require(maglev.TableSize < maxMaglevSize && new(big.Int).SetUint64(maglev.TableSize).ProbablyPrime(0),
			path.Field("maglev").Field("tableSize"), "must be a prime number below %d", maxMaglevSize)
	}
	cookie, at := hash.GetHttpCookie(), path.Field("httpCookie")
	if cookie == nil {
		return
	}
	// These become part of a Set-Cookie header.
	plain := func(text string, path config.Path) {
		c.require(httpguts.ValidHeaderFieldValue(text), path, "must have no control characters")
	}
	c.require(cookie.Name != "", at.Field("name"), "is required")
	plain(cookie.Name, at.Field("name"))
	plain(cookie.Path, at.Field("path"))
	seen := map[string]bool{"": true}
	for i, attribute := range cookie.Attributes {
		c.require(!seen[attribute.GetName()], at.Field("attributes").Index(i), "needs a name that no other has")
		plain(attribute.GetName()+attribute.GetValue(), at.Field("attributes").Index(i))
		seen[attribute.GetName()] = true
	}
}

func (c *checker) poolSettings(pool *networking.ConnectionPoolSettings, path config.Path) {
	if pool == nil || !c.require(pool.Tcp != nil || pool.Http != nil, path, "must have tcp or http") {
		return
	}
	tcp, http, atTCP, atHTTP := pool.Tcp, pool.Http, path.Field("tcp"), path.Field("http")
	for at, count := range map[config.Path]int32{
		atTCP.Field("maxConnections"):            tcp.GetMaxConnections(),
		atHTTP.Field("http1MaxPendingRequests"):  http.GetHttp1MaxPendingRequests(),
		atHTTP.Field("http2MaxRequests"):         http.GetHttp2MaxRequests(),
		atHTTP.Field("maxRequestsPerConnection"): http.GetMaxRequestsPerConnection(),
		atHTTP.Field("maxRetries"):               http.GetMaxRetries(),
		atHTTP.Field("maxConcurrentStreams"):     http.GetMaxConcurrentStreams(),
	} {
		c.require(count >= 0, at, "must not be negative")
	}
	c.wholeMilliseconds(tcp.GetConnectTimeout(), atTCP.Field("connectTimeout"))
	c.wholeMilliseconds(tcp.GetMaxConnectionDuration(), atTCP.Field("maxConnectionDuration"))
	c.wholeMilliseconds(tcp.GetTcpKeepalive().GetTime(), atTCP.Field("tcpKeepalive").Field("time"))
	c.wholeMilliseconds(tcp.GetTcpKeepalive().GetInterval(), atTCP.Field("tcpKeepalive").Field("interval"))
	if tcp.GetIdleTimeout().AsDuration() != 0 {
		c.wholeMilliseconds(tcp.IdleTimeout, atTCP.Field("idleTimeout"))
	}
	c.wholeMilliseconds(http.GetIdleTimeout(), atHTTP.Field("idleTimeout"))
	c.require(!http.GetUseClientProtocol() || http.H2UpgradePolicy != networking.ConnectionPoolSettings_HTTPSettings_UPGRADE,
		atHTTP.Field("useClientProtocol"), "cannot be set where h2UpgradePolicy is UPGRADE")
	if pings, at := http.GetHttp2KeepAlive(), atHTTP.Field("http2KeepAlive"); pings != nil {
		c.require(pings.Interval != nil && pings.Timeout != nil, at, "needs both interval and timeout")
		c.wholeMilliseconds(pings.Interval, at.Field("interval"))
		c.wholeMilliseconds(pings.Timeout, at.Field("timeout"))
	}
}

func (c *checker) outlierDetection(settings *networking.OutlierDetection, path config.Path) {
	if settings == nil {
		return
	}
	c.wholeMilliseconds(settings.Interval, path.Field("interval"))
	c.wholeMilliseconds(settings.BaseEjectionTime, path.Field("baseEjectionTime"))
	c.upToAHundred(float64(settings.MaxEjectionPercent), path.Field("maxEjectionPercent"))
	c.upToAHundred(float64(settings.MinHealthPercent), path.Field("minHealthPercent"))
	c.upToAHundred(float64(settings.FailurePercentageThreshold.GetValue()), path.Field("failurePercentageThreshold"))
	c.require(settings.SplitExternalLocalOriginErrors || settings.ConsecutiveLocalOriginFailures.GetValue() == 0,
		path.Field("consecutiveLocalOriginFailures"), "needs splitExternalLocalOriginErrors")
	for i, status := range settings.OutlierDetectionHttpErrorCodes {
		c.require(status >= 100 && status <= 599, path.Field("outlierDetectionHttpErrorCodes").Index(i), "%d is not between 100 and 599", status)
	}
}

func (c *checker) clientTLS(settings *networking.ClientTLSSettings, path config.Path) {
	mutual := settings.GetMode() == networking.ClientTLSSettings_MUTUAL
	if !mutual && settings.GetMode() != networking.ClientTLSSettings_SIMPLE {
		return
	}
	if settings.InsecureSkipVerify.GetValue() {
		c.require(settings.CaCertificates == "" && len(settings.SubjectAltNames) == 0 && (mutual || settings.CredentialName == ""),
			path.Field("insecureSkipVerify"), "cannot be set together with roots or subjectAltNames")
	}
	if settings.CredentialName != "" {
		c.require(settings.ClientCertificate+settings.PrivateKey+settings.CaCertificates+settings.CaCrl == "",
			path.Field("credentialName"), "cannot be set together with the path of a file")
	} else if mutual {
		c.require(settings.ClientCertificate != "" && settings.PrivateKey != "", path, "mode MUTUAL needs credentialName, or clientCertificate and privateKey")
	}
}
