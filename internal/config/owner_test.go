package config

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodIsKnownByWhatItsAuthorWrote(t *testing.T) {
	for _, c := range []struct{ kind, owner, label, value, want string }{
		{"ReplicaSet", "web-v2-5d9c7b", "pod-template-hash", "5d9c7b", "web-v2"},
		{"ReplicaSet", "web-5d9c7b", "rollouts-pod-template-hash", "5d9c7b", "web"},
		{"ReplicaSet", "web-v2", "", "", "web-v2"},
		{"ReplicationController", "web-3", "deploymentconfig", "web", "web"},
		{"Job", "report-29311200", "", "", "report"},
		{"Job", "migrate-2", "", "", "migrate-2"},
		{"StatefulSet", "db", "", "", "db"},
	} {
		pod := &metav1.ObjectMeta{
			GenerateName: c.owner + "-", Labels: map[string]string{c.label: c.value},
			OwnerReferences: []metav1.OwnerReference{{Kind: c.kind, Name: c.owner, Controller: new(true)}},
		}
		if got := OwnerName(pod); got != c.want {
			t.Errorf("a pod of the %s %s is known as %q, want %q", c.kind, c.owner, got, c.want)
		}
	}
	if named, unnamed := OwnerName(&metav1.ObjectMeta{Name: "tool"}), OwnerName(&metav1.ObjectMeta{GenerateName: "tool-"}); named != "tool" || unnamed != "tool" {
		t.Errorf("pods with no owner are known as %q and %q", named, unnamed)
	}
}
