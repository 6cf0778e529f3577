apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: rollout
spec:
  template:
    spec:
      containers:
      - name: app
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: by-reference
spec:
  workloadRef: {kind: Deployment, name: web}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: knative
spec:
  template:
    spec:
      containers:
      - image: app
---
{
  apiVersion: "batch/v1",
  kind: "CronJob",
  metadata: {name: "nightly"},
  spec: {jobTemplate: {spec: {template: {
    spec: {
      containers: [{
        name: "app", # as kubectl's kyaml has it
      }],
    },
  }}}},
}
---
apiVersion: apps.example/v1
kind: CloneSet
metadata: {name: unknown}
spec: {template: {spec: {containers: [{name: app}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: early, namespace: legacy}
spec: {containers: [{name: app}]}
---
apiVersion: v1
kind: Namespace
metadata: {name: legacy, labels: {istio-injection: disabled}}
---
apiVersion: v1
kind: Pod
metadata: {name: dns, namespace: kube-system}
spec: {containers: [{name: app}]}
