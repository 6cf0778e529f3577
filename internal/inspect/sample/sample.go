// Package sample makes up harmless traffic for a mesh: GET requests that stay among its own workloads.
//
// A configuration says who may call whom, and not who does. So gateways get a request for each of their
// routes, a caller that a policy names calls the service that names it, and any other service is called
// by whatever stands behind a gateway.
package sample

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/inspect/survey"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// UserAgent marks every sample request.
const UserAgent = "clew-sample"

const (
	// anyHost is what is asked of a gateway that takes every host.
	anyHost = "sample.example"
	// maxNamedCallers is how many apps call a service whose policy names them.
	maxNamedCallers = 3
	// A request that meets no match of a route is so many times as common as any other.
	usualWeight = 4
)

// Request is a GET. It is only harmless if it is sent with exactly these headers.
type Request struct {
	From plan.WorkloadID
	// Gateway is set if it arrives at From, and does not start there.
	Gateway bool
	URL     *url.URL
	Header  message.Header
	// Weight is how common it is among the others.
	Weight int
}

// Requests returns samples of the ways through a mesh. None can reach a workload that is shunned.
func Requests(mesh *inspect.Mesh, shunned map[plan.WorkloadID]bool) ([]Request, error) {
	var ways []survey.Sample
	// A survey's gaps only mean fewer samples.
	_, err := survey.Whole(mesh, func(s survey.Sample) {
		if q := s.Question; cmp.Or(q.Method, http.MethodGet) == http.MethodGet && len(q.Claims) == 0 && !q.Client.IsValid() && len(s.Answers[0].Destinations) > 0 {
			ways = append(ways, s)
		}
	})
	if err != nil {
		return nil, err
	}
	c := &caster{fence: newFence(mesh, shunned), front: map[plan.WorkloadID]bool{}}
	for _, way := range ways {
		if c.isGateway(way.Question.From) {
			c.castAtGateway(way)
		}
	}
	for _, way := range ways {
		if !c.isGateway(way.Question.From) {
			c.castBetweenApps(way)
		}
	}
	return c.requests, nil
}

// caster chooses who sends what.
type caster struct {
	*fence
	requests []Request
	// front has the workloads that gateways lead to.
	front map[plan.WorkloadID]bool
}

func (c *caster) isGateway(id plan.WorkloadID) bool {
	w, err := c.mesh.Cluster().Workload(id)
	return err == nil && w.Spec.Proxy == config.GatewayProxy
}

func (c *caster) castAtGateway(way survey.Sample) {
	answer := way.Answers[0]
	if !isAllowed(answer) || !c.add(way.Question.From, way) {
		return
	}
	for _, receiver := range receivers(answer) {
		c.front[receiver.Name] = true
	}
}

func (c *caster) castBetweenApps(way survey.Sample) {
	address, err := url.Parse(way.Question.URL)
	if err != nil {
		return
	}
	service, answer := c.mesh.Cluster().Service(hostname.Name(address.Hostname())), way.Answers[0]
	isNamed := slices.ContainsFunc(answer.Rules, func(r inspect.Rule) bool {
		return r.Object.Kind == config.KindAuthorizationPolicy && r.Field != ""
	})
	isFront := slices.ContainsFunc(receivers(answer), func(r inspect.Receiver) bool { return c.front[r.Name] })
	wanted := 1
	switch {
	case service == nil, !isNamed && (!isAllowed(answer) || isFront):
		return
	case isNamed && isAllowed(answer):
		wanted = maxNamedCallers
	}
	apps := map[string]bool{}
	for _, caller := range c.likeliest(way.Callers, service) {
		app := caller.Namespace + "/" + appOf(caller)
		if !apps[app] && !c.add(compile.PodID(caller), way) {
			return
		}
		if apps[app] = true; len(apps) == wanted {
			return
		}
	}
}

// likeliest orders callers: those of the service's namespace first, and those behind a gateway. It leaves
// out the service's own workloads.
func (c *caster) likeliest(callers []plan.WorkloadID, service *config.Service) []*config.Workload {
	var ranks [4][]*config.Workload
	for _, id := range callers {
		w, err := c.mesh.Cluster().Workload(id)
		if err != nil || w.Namespace == service.Namespace && len(service.Spec.Selector) > 0 && plan.Selects(service.Spec.Selector, w.Spec.Labels) {
			continue
		}
		rank := 0
		if w.Namespace != service.Namespace {
			rank += 2
		}
		if !c.front[id] {
			rank++
		}
		ranks[rank] = append(ranks[rank], w)
	}
	return slices.Concat(ranks[:]...)
}

// add has one caller take a way, and reports whether that is harmless.
func (c *caster) add(from plan.WorkloadID, way survey.Sample) bool {
	question := way.Question
	question.From, question.Header = from, slices.Clone(question.Header)
	if _, set := question.Header.Get("user-agent"); set {
		return false
	}
	question.Header.Add("user-agent", UserAgent)
	question.URL = strings.Replace(question.URL, "//"+survey.UnknownHost, "//"+anyHost, 1)
	address, isHarmless := c.admit(question)
	if !isHarmless {
		return false
	}
	request := Request{From: from, Gateway: c.isGateway(from), URL: address, Header: question.Header, Weight: 1}
	if len(way.Question.Header) == 0 && address.RawQuery == "" && isAllowed(way.Answers[0]) {
		request.Weight = usualWeight
	}
	c.requests = append(c.requests, request)
	return true
}

func isAllowed(answer *inspect.Answer) bool {
	return slices.ContainsFunc(receivers(answer), func(r inspect.Receiver) bool { return r.Allowed })
}

func receivers(answer *inspect.Answer) (all []inspect.Receiver) {
	for _, destination := range answer.Destinations {
		all = append(all, destination.Workloads...)
	}
	return all
}

// appOf is the same for all versions of an app.
func appOf(w *config.Workload) string {
	return cmp.Or(plan.NewParty(w.Namespace, w.Name, w.Spec.Labels, "").App, w.Name)
}
