package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect/catalog"
	"github.com/clewmesh/clew/internal/suggest"
)

// refusal is an error that the question is to blame for.
type refusal struct {
	status int
	error
}

// answering serves a function's result as JSON, and its error as text.
func answering[T any](answer func(url.Values) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(r.URL.Query())
		if refused, ok := errors.AsType[refusal](err); ok {
			http.Error(w, err.Error(), refused.status)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(value) // the viewer has left
		}
	}
}

// status is what an open page asks for once a second, to learn of changes.
type status struct {
	Edition   string `json:"edition"`
	Problem   string `json:"problem,omitempty"`
	Subject   string `json:"subject"`
	Cluster   bool   `json:"cluster"`
	Running   bool   `json:"running"`
	Sampled   bool   `json:"sampled"`
	Namespace string `json:"namespace"`
}

func (d *Dashboard) status(url.Values) (status, error) {
	d.rereadIfDue()
	edition, problem := d.current()
	c := d.config
	s := status{Edition: edition.id, Subject: c.Subject, Cluster: c.ReadCluster != nil, Running: c.Traffic != nil, Sampled: c.Sampled, Namespace: c.Namespace}
	if problem != nil {
		s.Problem = problem.Error()
	}
	return s, nil
}

func (d *Dashboard) compiled() (*compiled, error) {
	edition, _ := d.current()
	return edition.compiled()
}

func (d *Dashboard) catalog(url.Values) (*catalog.Catalog, error) {
	mesh, err := d.compiled()
	return mesh.catalog, err
}

func (d *Dashboard) service(query url.Values) (*catalog.Detail, error) {
	mesh, err := d.compiled()
	if err != nil {
		return nil, err
	}
	host := query.Get("host")
	if detail := mesh.catalog.Detail(hostname.Name(host)); detail != nil {
		return detail, nil
	}
	var hosts []string
	for _, service := range mesh.catalog.Services {
		hosts = append(hosts, string(service.Host))
	}
	return nil, refusal{http.StatusNotFound, fmt.Errorf("the mesh has no service %.253q%s", host, suggest.Hint(host, hosts))}
}

func (d *Dashboard) listing(query url.Values) (config.Listing, error) {
	mesh, err := d.compiled()
	if err != nil {
		return config.Listing{}, err
	}
	ref := catalog.Place{Kind: config.Kind(query.Get("kind")), Group: query.Get("group"), Namespace: query.Get("namespace"), Name: query.Get("name")}.Ref()
	listing, err := catalog.List(mesh.objects, ref, config.Path(query.Get("field")))
	if err != nil {
		return listing, refusal{http.StatusNotFound, err}
	}
	return listing, nil
}
