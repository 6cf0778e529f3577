package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

// TrafficPolicy is how a caller's proxy treats one destination. What no rule sets is left out.
type TrafficPolicy struct {
	// Balancer is LEAST_REQUEST, ROUND_ROBIN, RANDOM, PASSTHROUGH, RING, MAGLEV or UTILIZATION.
	Balancer string `json:"balancer,omitempty"`
	// HashKey is the likes of "the header x-user".
	HashKey            string  `json:"hashKey,omitempty"`
	WarmupSeconds      Seconds `json:"warmupSeconds,omitempty"`
	EjectsOutliers     bool    `json:"ejectsOutliers,omitempty"`
	MaxConnections     uint32  `json:"maxConnections,omitempty"`
	MaxPendingRequests uint32  `json:"maxPendingRequests,omitempty"`
	MaxRequests        uint32  `json:"maxRequests,omitempty"`
	MaxRetries         uint32  `json:"maxRetries,omitempty"`
	// StartsTLS is set for TLS other than the mesh's, which the two after it describe.
	StartsTLS         bool   `json:"startsTls,omitempty"`
	ServerName        string `json:"serverName,omitempty"`
	SkipsVerification bool   `json:"skipsVerification,omitempty"`
}

func trafficPolicyOf(cluster *decide.Cluster) *TrafficPolicy {
	if cluster == nil {
		return nil
	}
	balancing, limits := cluster.Policy.GetBalancing(), cluster.Policy.GetLimits()
	policy := TrafficPolicy{
		HashKey: hashKeyOf(balancing), WarmupSeconds: SecondsOf(balancing.GetWarmup().GetDuration().AsDuration()),
		EjectsOutliers: cluster.Policy.GetOutliers() != nil,
		MaxConnections: limits.GetConnections(), MaxPendingRequests: limits.GetPending(), MaxRequests: limits.GetRequests(), MaxRetries: limits.GetRetries(),
	}
	if balancing != nil {
		policy.Balancer = balancing.Method.String()
	}
	if tls := cluster.TLS; tls.GetMode() == planv1.ClientTLS_SIMPLE {
		policy.StartsTLS, policy.ServerName, policy.SkipsVerification = true, tls.Sni, tls.SkipVerify
	}
	if policy == (TrafficPolicy{}) {
		return nil
	}
	return &policy
}

func hashKeyOf(balancing *planv1.Balancing) string {
	switch key := balancing.GetKey().(type) {
	case *planv1.Balancing_Header:
		return "the header " + key.Header
	case *planv1.Balancing_Cookie:
		return "the cookie " + key.Cookie.Name
	case *planv1.Balancing_Query:
		return "the query parameter " + key.Query
	case *planv1.Balancing_SourceAddress:
		return "the caller's address"
	}
	return ""
}

// noteRule adds a step that starts with the name of the rule.
func (q *inquiry) noteRule(origin *planv1.Origin, format string, args ...any) {
	q.trace.Add(origin, "%s %s", decide.Resource(origin), fmt.Sprintf(format, args...))
}

// whereSet is a list in prose of those values that are not zero.
type whereSet []string

func (w *whereSet) count(n uint32, format string) {
	if n > 0 {
		*w = append(*w, fmt.Sprintf(format, n))
	}
}

func (w *whereSet) duration(d time.Duration, format string) {
	if d > 0 {
		*w = append(*w, fmt.Sprintf(format, d))
	}
}

func (q *inquiry) noteTrafficPolicy(cluster *decide.Cluster) {
	policy := cluster.Policy
	if policy.GetBalancing() != nil {
		q.noteBalancing(cluster, policy.Balancing)
	}
	q.noteLocalities(cluster)
	if policy.GetOutliers() != nil && !cluster.KeepsAddress {
		q.noteOutliers(cluster, policy.Outliers)
	}
	if limits := policy.GetLimits(); limits != nil {
		var set whereSet
		set.count(limits.Connections, "connections %d")
		set.count(limits.Pending, "requests waiting for a connection %d")
		set.count(limits.Requests, "requests under way %d")
		set.count(limits.Retries, "retries under way %d")
		q.noteRule(limits.Origin, "limits each calling proxy: %s", strings.Join(set, ", "))
	}
	if budget := policy.GetRetryBudget(); budget != nil {
		q.noteRule(budget.Origin, "limits the retries under way to %v%% of requests, or to %d if that is more", budget.Percent, budget.Minimum)
	}
	if sockets := policy.GetSockets(); sockets != nil {
		var set whereSet
		set.duration(sockets.ConnectTimeout.AsDuration(), "gives connections %v to open")
		set.duration(sockets.IdleTimeout.AsDuration(), "closes those that are idle for %v")
		set.duration(sockets.Lifetime.AsDuration(), "closes those that are %v old")
		if sockets.Probes != nil {
			set = append(set, "turns TCP keep-alive on")
		}
		if len(set) > 0 {
			q.noteRule(sockets.Origin, "%s", strings.Join(set, ", "))
		}
	}
	if header := policy.GetProxyHeader(); header != nil {
		q.noteRule(header.Origin, "starts each connection with version %d of the PROXY protocol", header.Version)
	}
	if tunnel := policy.GetTunnel(); tunnel != nil && q.answer.Protocol == TCP {
		q.noteRule(tunnel.Origin, "asks the destination for a tunnel to %s", tunnel.Target)
	}
}

func (q *inquiry) noteBalancing(cluster *decide.Cluster, balancing *planv1.Balancing) {
	switch key := hashKeyOf(balancing); {
	case cluster.KeepsAddress:
		q.noteRule(balancing.Origin, "balances nothing: the address that the caller dialled is kept")
		return
	case balancing.GetCookie().GetMake():
		q.noteRule(balancing.Origin, "chooses the endpoint by a hash of %s, which is made for a request that lacks it", key)
	case key != "":
		q.noteRule(balancing.Origin, "chooses the endpoint by a hash of %s, and at random without that", key)
	case balancing.Method == planv1.Balancing_UTILIZATION:
		q.noteRule(balancing.Origin, "takes the endpoints in turn, weighted by the load that their responses report")
	case balancing.Method == planv1.Balancing_ROUND_ROBIN:
		q.noteRule(balancing.Origin, "takes the endpoints in turn")
	case balancing.Method == planv1.Balancing_LEAST_REQUEST || balancing.Method == planv1.Balancing_PASSTHROUGH:
		q.noteRule(balancing.Origin, "prefers the endpoints with fewer requests under way")
	default:
		q.noteRule(balancing.Origin, "chooses the endpoint at random")
	}
	if warmup := balancing.Warmup; warmup != nil {
		q.noteRule(balancing.Origin, "brings a new endpoint from %.4g%% to its full weight in %v", 100*warmup.Floor, warmup.Duration.AsDuration())
	}
	if rule := balancing.Localities; rule != nil && !rule.Disabled && len(rule.Distribute) == 0 && cluster.Localities == nil {
		q.noteRule(rule.Origin, "has no outlierDetection, so localities play no part")
	}
}

func (q *inquiry) noteLocalities(cluster *decide.Cluster) {
	tiers := map[decide.Tier][]string{}
	for _, e := range cluster.Endpoints {
		tiers[e.Tier] = append(tiers[e.Tier], cmp.Or(decide.Locality(e.Place), string(e.Workload), e.Name))
	}
	var shares, ranks []string
	for _, tier := range slices.SortedFunc(maps.Keys(tiers), func(a, b decide.Tier) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Locality, b.Locality))
	}) {
		if tier.Percent > 0 {
			shares = append(shares, fmt.Sprintf("%s (weight %d)", tier.Locality, tier.Percent))
		} else {
			ranks = append(ranks, strings.Join(slices.Compact(slices.Sorted(slices.Values(tiers[tier]))), " and "))
		}
	}
	if len(shares) > 0 {
		ranks = slices.Insert(ranks, 0, strings.Join(shares, " and "))
	}
	switch origin := cmp.Or(cluster.Localities.GetOrigin(), cluster.Policy.GetOutliers().GetOrigin()); {
	case len(ranks) > 1:
		q.trace.Add(origin, "traffic goes to %s, and fails over to %s", ranks[0], strings.Join(ranks[1:], ", then "))
	case len(shares) > 0:
		q.trace.Add(origin, "traffic goes to %s", ranks[0])
	}
}

func (q *inquiry) noteOutliers(cluster *decide.Cluster, rule *planv1.Outliers) {
	var set whereSet
	set.count(rule.Errors, "its errors in a row reach %d")
	set.count(rule.GatewayErrors, "its gateway errors in a row reach %d")
	set.count(rule.LocalFailures, "its failures to answer in a row reach %d")
	set.count(rule.FailurePercent, "%d%% of its requests fail")
	if len(set) == 0 {
		return
	}
	q.noteRule(rule.Origin, "ejects an endpoint for %v or more when %s", rule.BaseEjection.AsDuration(), strings.Join(set, ", or "))
	countable := !slices.ContainsFunc(cluster.Endpoints, func(e decide.Endpoint) bool { return !e.IP.IsValid() })
	if n := len(cluster.Endpoints); countable && n > 0 && int(rule.MaxEjectedPercent)*n < 100 {
		q.trace.Add(rule.Origin, "maxEjectionPercent is %d, and one endpoint is more than that of %d, so none is ejected", rule.MaxEjectedPercent, n)
	}
}

func (q *inquiry) noteClientCredential(cluster *decide.Cluster) {
	origin, credential := cluster.TLS.Origin, decide.CredentialFor(cluster.TLS, cluster.Caller())
	switch none := (decide.Material{}); {
	case credential.Unavailable == decide.NotSelected, credential.Unavailable == decide.NoFiles:
		q.trace.Add(origin, "nothing is sent: %s", credential.Unavailable)
	case credential.Unavailable != "" && q.cluster.IsObserved() && cluster.TLS.Backend.GetUnavailable() == "":
		q.trace.Add(origin, "its certificates come from a Secret, which explain does not read from a cluster")
	case credential.Unavailable != "":
		q.trace.Add(origin, "nothing is sent: %s", credential.Unavailable)
	case credential.Certificate != none:
		q.noteRule(origin, "has the proxy prove itself with a certificate")
	case credential.Roots != none:
		q.noteRule(origin, "names the roots that must vouch for the server")
	}
}
