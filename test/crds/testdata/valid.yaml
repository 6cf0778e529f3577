# What mutations start from. Each is small, so that a change to it is likely to meet a rule.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: class}
spec:
  controllerName: example.com/controller
  description: a class
  parametersRef: {group: example.com, kind: Settings, name: a, namespace: b}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: plain}
spec:
  gatewayClassName: clew
  defaultScope: All
  addresses: [{value: 10.0.0.1}, {type: Hostname, value: a.b}, {type: example.com/pool, value: Any}]
  listeners: [{name: http, port: 80, protocol: HTTP}, {name: tcp, port: 80, protocol: TCP}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: Gateway
metadata: {name: secure}
spec:
  gatewayClassName: clew
  listeners:
  - name: https
    port: 443
    protocol: HTTPS
    hostname: a.b
    tls: {certificateRefs: [{group: "", kind: Secret, name: a, namespace: b}]}
  - {name: tls, port: 443, protocol: TLS, hostname: a.b, tls: {mode: Passthrough}}
  - {name: mesh, port: 443, protocol: HTTPS, tls: {mode: Terminate, options: {example.com/a: b}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: shared}
spec:
  gatewayClassName: clew
  allowedListeners: {namespaces: {from: Selector, selector: {matchLabels: {a: b}}}}
  listeners:
  - name: http
    port: 80
    protocol: HTTP
    allowedRoutes:
      kinds: [{group: gateway.networking.k8s.io, kind: HTTPRoute}]
      namespaces: {from: Selector, selector: {matchExpressions: [{key: a, operator: In, values: [b]}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: deployed}
spec:
  gatewayClassName: clew
  listeners: [{name: http, port: 80, protocol: HTTP}]
  infrastructure:
    labels: {example.com/a: b}
    annotations: {a: any text}
    parametersRef: {group: "", kind: ConfigMap, name: a}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: mutual}
spec:
  gatewayClassName: clew
  listeners: [{name: https, port: 443, protocol: HTTPS}]
  tls:
    backend: {clientCertificateRef: {name: a}}
    frontend:
      default: {validation: {mode: AllowValidOnly, caCertificateRefs: [{group: "", kind: ConfigMap, name: a, namespace: b}]}}
      perPort: [{port: 443, tls: {}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: more}
spec:
  parentRef: {group: gateway.networking.k8s.io, kind: Gateway, name: a, namespace: b}
  listeners:
  - {name: https, port: 443, protocol: HTTPS, hostname: "*.a.b", tls: {certificateRefs: [{name: a}]}, allowedRoutes: {namespaces: {from: All}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: grant}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: a}]
  to: [{group: "", kind: Service, name: b}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: own}
spec:
  targetRefs: [{group: "", kind: Service, name: a, sectionName: https}, {group: "", kind: Service, name: a, sectionName: grpc}]
  validation: {hostname: a.b, caCertificateRefs: [{group: "", kind: ConfigMap, name: a}]}
  options: {example.com/a: b}
---
apiVersion: gateway.networking.k8s.io/v1alpha3
kind: BackendTLSPolicy
metadata: {name: public}
spec:
  targetRefs: [{group: "", kind: Service, name: a}]
  validation:
    hostname: a.b
    wellKnownCACertificates: System
    subjectAltNames: [{type: Hostname, hostname: "*.b"}, {type: URI, uri: "spiffe://a/b"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: parents}
spec:
  hostnames: [a.b]
  parentRefs:
  - {name: a, sectionName: http}
  - {group: gateway.networking.k8s.io, kind: Gateway, name: a, sectionName: https}
  - {group: "", kind: Service, name: a, namespace: b, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: ports}
spec:
  parentRefs: [{name: a, port: 80}, {name: a, port: 443}]
  useDefaultGateways: All
  rules: [{name: a}, {name: b, matches: [{headers: [{name: a, value: b c}]}]}]
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: HTTPRoute
metadata: {name: matches}
spec:
  rules:
  - matches:
    - {path: {type: Exact, value: /a}, method: GET}
    - {path: {type: RegularExpression, value: "/a.*"}}
    - {path: {value: /b}, headers: [{type: Exact, name: a, value: b}], queryParams: [{type: RegularExpression, name: a, value: b}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: backends}
spec:
  rules:
  - name: a
    timeouts: {request: 10s, backendRequest: 5s}
    backendRefs: [{name: a, port: 80, weight: 1}, {group: example.com, kind: Bucket, name: a, namespace: b}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: experiments}
spec:
  rules:
  - retry: {attempts: 2, backoff: 10ms, codes: [503]}
    sessionPersistence: {type: Cookie, sessionName: a, absoluteTimeout: 1h, cookieConfig: {lifetimeType: Permanent}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: headers}
spec:
  rules:
  - filters:
    - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: b}], remove: [c]}}
    - {type: ResponseHeaderModifier, responseHeaderModifier: {add: [{name: a, value: b}]}}
    - {type: ExtensionRef, extensionRef: {group: example.com, kind: Filter, name: a}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: redirects}
spec:
  rules:
  - matches: [{path: {type: PathPrefix, value: /a}}]
    filters:
    - type: RequestRedirect
      requestRedirect: {scheme: https, hostname: a.b, port: 443, statusCode: 301, path: {type: ReplacePrefixMatch, replacePrefixMatch: /b}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: rewrites}
spec:
  rules:
  - matches: [{}]
    filters: [{type: URLRewrite, urlRewrite: {hostname: a.b, path: {type: ReplaceFullPath, replaceFullPath: /b}}}]
    backendRefs: [{name: a, port: 80, filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /b}}}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: mirrors}
spec:
  rules:
  - filters:
    - {type: RequestMirror, requestMirror: {backendRef: {name: a, port: 80}, percent: 10}}
    - {type: RequestMirror, requestMirror: {backendRef: {name: a, port: 80}, fraction: {numerator: 1, denominator: 3}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: cors}
spec:
  rules:
  - filters:
    - type: CORS
      cors: {allowOrigins: ["https://a.b"], allowMethods: [GET], allowHeaders: ["*"], exposeHeaders: [a], allowCredentials: true, maxAge: 60}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: authorized}
spec:
  rules:
  - filters:
    - {type: ExternalAuth, externalAuth: {protocol: GRPC, backendRef: {name: a, port: 80}, grpc: {allowedHeaders: [a]}, forwardBody: {maxSize: 10}}}
    - {type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: a, port: 80}, http: {path: /a, allowedHeaders: [a], allowedResponseHeaders: [b]}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: matches}
spec:
  parentRefs: [{name: a}]
  hostnames: [a.b]
  rules:
  - name: a
    matches:
    - {method: {service: shop.Cart, method: Get}, headers: [{type: Exact, name: a, value: b}]}
    - {method: {type: RegularExpression, service: "shop.*"}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: filters}
spec:
  rules:
  - sessionPersistence: {type: Header}
    filters:
    - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: b}]}}
    - {type: RequestMirror, requestMirror: {backendRef: {name: a, port: 80}}}
    backendRefs: [{name: a, port: 80, weight: 1, filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {remove: [a]}}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: tls}
spec:
  parentRefs: [{name: a}]
  hostnames: [a.b, "*.c"]
  rules: [{name: a, backendRefs: [{name: a, port: 443, weight: 1}]}]
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TLSRoute
metadata: {name: older}
spec:
  rules: [{name: a, backendRefs: [{name: a, port: 443}]}, {name: b, backendRefs: [{name: b, port: 443}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: tcp}
spec:
  parentRefs: [{name: a}]
  rules: [{name: a, backendRefs: [{name: a, port: 90}]}]
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TCPRoute
metadata: {name: older}
spec:
  rules: [{name: a, backendRefs: [{name: a, port: 90}]}, {backendRefs: [{name: b, port: 90}]}]
