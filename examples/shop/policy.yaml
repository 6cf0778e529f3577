# Every caller must prove who it is, and reviews has no business with payments.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: shop}
spec:
  mtls: {mode: STRICT}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: payments, namespace: shop}
spec:
  selector:
    matchLabels: {app: payments}
  action: DENY
  rules:
  - from:
    - source:
        principals: [cluster.local/ns/shop/sa/reviews]
