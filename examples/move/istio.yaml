# Before the move: a Gateway of Istio's, and two VirtualServices.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {istio: ingressgateway}
  servers:
  - port: {number: 80, name: http, protocol: HTTP}
    hosts: [shop.example]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: storefront, namespace: shop}
spec:
  hosts: [shop.example]
  gateways: [edge]
  http:
  - match:
    - uri: {exact: /api}
    - uri: {prefix: /api/}
    timeout: 2s
    route:
    - destination: {host: api}
  - route:
    - destination: {host: web}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: reviews, namespace: shop}
spec:
  hosts: [reviews]
  http:
  - match:
    - headers:
        x-beta: {exact: "yes"}
    route:
    - destination: {host: reviews-next}
  - route:
    - destination: {host: reviews}
      weight: 90
    - destination: {host: reviews-next}
      weight: 10
