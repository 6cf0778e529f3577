package config

import (
	"cmp"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A CronJob names each Job after the minute for which it was scheduled.
var scheduledJob = regexp.MustCompile(`^(.+)-\d{8,10}$`)

// OwnerName returns the name of the workload that a pod belongs to, as its author knows it: the
// Deployment or the CronJob, not the ReplicaSet or the Job between. It looks only at the pod, which
// need not have a name yet.
func OwnerName(pod *metav1.ObjectMeta) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.GenerateName == "" {
		return cmp.Or(pod.Name, strings.TrimRight(pod.GenerateName, "-"))
	}
	switch owner.Kind {
	case "ReplicaSet":
		if hash := cmp.Or(pod.Labels["pod-template-hash"], pod.Labels["rollouts-pod-template-hash"]); hash != "" {
			return strings.TrimSuffix(owner.Name, "-"+hash)
		}
	case "ReplicationController":
		return cmp.Or(pod.Labels["deploymentconfig"], owner.Name)
	case "Job":
		if match := scheduledJob.FindStringSubmatch(owner.Name); match != nil {
			return match[1]
		}
	}
	return owner.Name
}
