package status

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// draft is a status that is to be written.
type draft struct {
	// status is nil if there is nothing new.
	status json.RawMessage
	worse  []condition
	// rollout is whether proxies have the resource, where its status waits for that.
	rollout condition
}

func draftIstio(e entry, progress progress, now time.Time) (d draft, _ error) {
	accepted, resolved := judge(e.findings)
	d.rollout = newCondition(Programmed, metav1.ConditionFalse, NotAccepted, "it is left out or, if it keeps traffic out, fails closed")
	if accepted.Status == metav1.ConditionTrue {
		d.rollout = progress.programmed(e.Resource)
	}
	conditions, worse, err := merge(e.Conditions, []condition{accepted, resolved, d.rollout}, e.Generation, now)
	if err != nil || conditions == nil {
		return d, err
	}
	list, err := json.Marshal(conditions)
	d.status, d.worse = fmt.Appendf(nil, `{"observedGeneration":%d,"conditions":%s}`, e.Generation, list), worse
	return d, err
}

func draftAPI(e entry, progress progress, now time.Time) (d draft, err error) {
	if e.awaitsProxies() && e.standing != nil {
		d.rollout = progress.programmed(e.Resource)
	}
	if e.standing = e.completeStanding(d.rollout); e.standing == nil {
		return d, nil
	}
	own := apiDraft{entry: e, now: now}
	d.status, err = own.status()
	d.worse = own.worse
	return d, err
}
