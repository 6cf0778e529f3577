apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
metadata:
  annotations:
    clew/format: "1"
spec:
  components:
    pilot:
      k8s:
        replicaCount: 2
  hub: registry.example/mesh
  meshConfig:
    outboundTrafficPolicy:
      mode: REGISTRY_ONLY
  profile: ambient
  revision: canary
  tag: "1.0"
