# The values are those of Istio's charts, as clew install takes them below spec.values. The defaults are
# clew install's too, so nothing needs to be set. These are the common ones; docs/helm.md in Clew's source has all.

# default: the control plane and istio-ingressgateway. minimal: no gateway. demo: both gateways, and small.
# ambient: the mesh without sidecars, and no gateway.
# profile: default

# For a control plane beside another.
# revision: canary

# global:
#   hub: registry.example/mesh
#   tag: "1.0"
#   imagePullSecrets: [registry]
#   platform: gke
#   proxy:
#     resources:
#       requests: {cpu: 25m, memory: 32Mi}

# meshConfig:
#   accessLogFile: /dev/stdout

# The control plane. As in Istio's chart istiod, these may also stand at the top.
# pilot:
#   autoscaleMin: 2

# gateways:
#   istio-ingressgateway:
#     enabled: true
#     type: LoadBalancer

# The node agent, with which pods need no NET_ADMIN.
# cni:
#   enabled: true
