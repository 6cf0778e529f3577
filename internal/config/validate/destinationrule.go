package validate

import (
	"math/big"
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

const maxMaglevSize = 5000011

func (c *checker) destinationRule(rule *networking.DestinationRule) {
	c.host(rule.Host, "spec.host")
	c.exportTo(rule.ExportTo, false)
	c.subsetCopies(rule)
	if rule.WorkloadSelector != nil {
		c.selector(rule.WorkloadSelector, "spec.workloadSelector")
		for i, namespace := range rule.ExportTo {
			c.require(namespace == "." || namespace == c.meta.Namespace, config.Path("spec.exportTo").Index(i), "a rule with a workloadSelector cannot be exported beyond its own namespace")
		}
	}
	c.trafficPolicy(rule.TrafficPolicy, "spec.trafficPolicy")
	var names distinct[string]
	for i, subset := range rule.Subsets {
		path := config.Path("spec.subsets").Index(i)
		c.label(subset.Name, path.Field("name"))
		c.require(subset.Name == "" || names.add(subset.Name), path.Field("name"), "an earlier subset is also named %q", subset.Name)
		c.labels(subset.Labels, path.Field("labels"))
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
	c.maxEntries(len(policy.PortLevelSettings), 4096, path.Field("portLevelSettings"))
	for i, entry := range policy.PortLevelSettings {
		at := path.Field("portLevelSettings").Index(i)
		c.require(entry.GetPort() != nil, at.Field("port"), "is required")
		c.require(entry.GetLoadBalancer() != nil || entry.GetConnectionPool() != nil || entry.GetOutlierDetection() != nil || entry.GetTls() != nil,
			at, "must have at least one field beside port")
		c.portSettings(entry, at)
	}
	c.percentage(policy.RetryBudget.GetPercent().GetValue(), path.Field("retryBudget").Field("percent"))
	if tunnel, at := policy.Tunnel, path.Field("tunnel"); tunnel != nil {
		c.require(policy.ProxyProtocol == nil, at, "cannot be set together with proxyProtocol")
		c.require(tunnel.Protocol == "" || tunnel.Protocol == "CONNECT" || tunnel.Protocol == "POST", at.Field("protocol"), "must be CONNECT or POST")
		c.hostOrAddress(tunnel.TargetHost, at.Field("targetHost"))
		c.port(tunnel.TargetPort, at.Field("targetPort"))
	}
}

func (c *checker) portSettings(settings portSettings, path config.Path) {
	c.loadBalancer(settings.GetLoadBalancer(), path.Field("loadBalancer"))
	c.poolSettings(settings.GetConnectionPool(), path.Field("connectionPool"))
	c.outlierDetection(settings.GetOutlierDetection(), path.Field("outlierDetection"))
	c.clientTLS(settings.GetTls(), path.Field("tls"))
}

func (c *checker) loadBalancer(settings *networking.LoadBalancerSettings, path config.Path) {
	if settings == nil {
		return
	}
	c.consistentHash(settings.GetConsistentHash(), path.Field("consistentHash"))
	c.localitySetting(settings.LocalityLbSetting, path.Field("localityLbSetting"))
	c.zoneAwareSetting(settings.ZoneAwareLbSetting, path.Field("zoneAwareLbSetting"))
	c.require(settings.LocalityLbSetting == nil || settings.ZoneAwareLbSetting == nil, path.Field("zoneAwareLbSetting"), "cannot be set together with localityLbSetting")
	c.duration(settings.WarmupDurationSecs, path.Field("warmupDurationSecs")) //nolint:staticcheck // deprecated, and still obeyed
	if warmup, at := settings.Warmup, path.Field("warmup"); warmup != nil {
		c.require(warmup.Duration != nil, at.Field("duration"), "is required")
		c.milliseconds(warmup.Duration, at.Field("duration"))
		c.percentage(warmup.MinimumPercent.GetValue(), at.Field("minimumPercent"))
		c.require(warmup.Aggression == nil || warmup.Aggression.Value > 0, at.Field("aggression"), "must be more than 0")
	}
}

func (c *checker) consistentHash(hash *networking.LoadBalancerSettings_ConsistentHashLB, path config.Path) {
	c.require(hash.GetMinimumRingSize() == 0 || hash.GetHashAlgorithm() == nil, //nolint:staticcheck // deprecated, and still obeyed
		path.Field("minimumRingSize"), "cannot be set together with ringHash or maglev")
	if maglev := hash.GetMaglev(); maglev != nil {
		// Istio counts 1 as prime.
		c.require(maglev.TableSize == 1 || maglev.TableSize < maxMaglevSize && new(big.Int).SetUint64(maglev.TableSize).ProbablyPrime(0),
			path.Field("maglev").Field("tableSize"), "must be a prime number below %d", maxMaglevSize)
	}
	cookie, at := hash.GetHttpCookie(), path.Field("httpCookie")
	if cookie == nil {
		return
	}
	c.require(cookie.Name != "", at.Field("name"), "is required")
	var names distinct[string]
	for i, attribute := range cookie.Attributes {
		c.require(attribute.Name != "" && names.add(attribute.Name), at.Field("attributes").Index(i), "needs a name that no other has")
	}
}

func (c *checker) poolSettings(pool *networking.ConnectionPoolSettings, path config.Path) {
	if pool == nil || !c.require(pool.Tcp != nil || pool.Http != nil, path, "must have tcp or http") {
		return
	}
	tcp, http, atTCP, atHTTP := pool.Tcp, pool.Http, path.Field("tcp"), path.Field("http")
	c.notNegative(tcp.GetMaxConnections(), atTCP.Field("maxConnections"))
	c.notNegative(http.GetHttp1MaxPendingRequests(), atHTTP.Field("http1MaxPendingRequests"))
	c.notNegative(http.GetHttp2MaxRequests(), atHTTP.Field("http2MaxRequests"))
	c.notNegative(http.GetMaxRequestsPerConnection(), atHTTP.Field("maxRequestsPerConnection"))
	c.notNegative(http.GetMaxRetries(), atHTTP.Field("maxRetries"))
	c.notNegative(http.GetMaxConcurrentStreams(), atHTTP.Field("maxConcurrentStreams"))
	c.milliseconds(tcp.GetConnectTimeout(), atTCP.Field("connectTimeout"))
	c.milliseconds(tcp.GetMaxConnectionDuration(), atTCP.Field("maxConnectionDuration"))
	c.milliseconds(tcp.GetTcpKeepalive().GetTime(), atTCP.Field("tcpKeepalive").Field("time"))
	c.milliseconds(tcp.GetTcpKeepalive().GetInterval(), atTCP.Field("tcpKeepalive").Field("interval"))
	if tcp.GetIdleTimeout().AsDuration().Milliseconds() != 0 {
		c.milliseconds(tcp.IdleTimeout, atTCP.Field("idleTimeout"))
	}
	c.milliseconds(http.GetIdleTimeout(), atHTTP.Field("idleTimeout"))
	c.require(!http.GetUseClientProtocol() || http.H2UpgradePolicy != networking.ConnectionPoolSettings_HTTPSettings_UPGRADE,
		atHTTP.Field("useClientProtocol"), "cannot be set where h2UpgradePolicy is UPGRADE")
	if pings, at := http.GetHttp2KeepAlive(), atHTTP.Field("http2KeepAlive"); pings != nil {
		c.require(pings.Interval != nil && pings.Timeout != nil, at, "needs both interval and timeout")
		c.milliseconds(pings.Interval, at.Field("interval"))
		c.milliseconds(pings.Timeout, at.Field("timeout"))
	}
}

func (c *checker) outlierDetection(settings *networking.OutlierDetection, path config.Path) {
	if settings == nil {
		return
	}
	c.milliseconds(settings.Interval, path.Field("interval"))
	c.milliseconds(settings.BaseEjectionTime, path.Field("baseEjectionTime"))
	c.percentage(float64(settings.MaxEjectionPercent), path.Field("maxEjectionPercent"))
	c.percentage(float64(settings.MinHealthPercent), path.Field("minHealthPercent"))
	c.percentage(float64(settings.FailurePercentageThreshold.GetValue()), path.Field("failurePercentageThreshold"))
	c.require(settings.SplitExternalLocalOriginErrors || settings.ConsecutiveLocalOriginFailures.GetValue() == 0,
		path.Field("consecutiveLocalOriginFailures"), "needs splitExternalLocalOriginErrors")
	for i, status := range settings.OutlierDetectionHttpErrorCodes {
		c.require(status >= 100 && status <= 599, path.Field("outlierDetectionHttpErrorCodes").Index(i), "%d is not between 100 and 599", status)
	}
}

func (c *checker) clientTLS(settings *networking.ClientTLSSettings, path config.Path) {
	if reference, isConfigMap := strings.CutPrefix(settings.GetCredentialName(), "configmap://"); isConfigMap {
		name, isOwn := strings.CutPrefix(reference, c.meta.Namespace+"/")
		c.require(isOwn && name != "" && name[0] != '/', path.Field("credentialName"), "must name a ConfigMap in this rule's own namespace, as configmap://%s/NAME", c.meta.Namespace)
	}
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
