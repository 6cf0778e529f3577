# Every other profile is laid over this one.
components:
  ingressGateways:
  - name: istio-ingressgateway
  egressGateways:
  - {name: istio-egressgateway, enabled: false}
