# The mesh without sidecars, and no gateway.
components:
  cni: {enabled: true}
  ingressGateways:
  - {name: istio-ingressgateway, enabled: false}
values:
  profile: ambient
