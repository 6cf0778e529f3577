# The control plane alone.
components:
  ingressGateways:
  - {name: istio-ingressgateway, enabled: false}
