package inspect

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/message"
)

func TestARulesTreatmentIsInTheAnswerAndInItsSteps(t *testing.T) {
	mesh := New(configtest.Read(t, configtest.App("web"), configtest.App("api"), annotated(object("VirtualService", "api", `hosts: [api], http: [{
		retries: {attempts: 3, retryOn: "5xx,418", perTryTimeout: 2s}, mirror: {host: web}, mirrorPercentage: {value: 0.5},
		fault: {delay: {fixedDelay: 7s, percentage: {value: 10}}, abort: {grpcStatus: OK, percentage: {value: 1}}},
		corsPolicy: {allowOrigin: [o]}, headers: {response: {remove: [server]}},
		route: [{destination: {host: api}, headers: {request: {set: {a: b}}}}]}]`), "clew/rate-limit: '5/m, by=caller'")).Objects)
	for url, want := range map[string]string{
		"http://web/": `{"retries":{"attempts":2,"on":["connect-failure","refused-stream","unavailable","cancelled"],"perTryTimeoutSeconds":0}}`,
		"http://api/": `{"retries":{"attempts":3,"on":["5xx","418"],"perTryTimeoutSeconds":2},` +
			`"fault":{"delaySeconds":7,"delayPercent":10,"abortGrpcStatus":0,"abortPercent":1},` +
			`"mirrors":[{"host":"web.shop.svc.cluster.local","port":80,"subset":"","percent":0.5}],` +
			`"headerEdits":[{"of":"response","action":"remove","name":"server"},{"of":"request","action":"set","name":"a","value":"b","destination":0}],` +
			`"cors":{"access-control-allow-origin":"o"},"rateLimit":{"requests":5,"periodSeconds":60,"burst":5,"by":"caller"}}`,
	} {
		answer, err := mesh.Explain(Question{From: "shop/web", URL: url, Header: message.Header{{Name: "origin", Value: "o"}}})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(answer.Treatment); string(got) != want {
			t.Errorf("%s:\n got %s\nwant %s", url, got, want)
		}
	}
	_, steps := ask(t, mesh, "shop/web http://api/ origin:o")
	for _, want := range []string{"retried up to 3 times, on 5xx, 418", "delays 10% of requests by 7s", "0.5% of requests are copied", `allows the origin "o"`, "5 requests a minute for each caller"} {
		if !strings.Contains(steps, want) {
			t.Errorf("%q is missing from:\n%s", want, steps)
		}
	}
}
