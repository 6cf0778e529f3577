# The shop's front. Ask #platform before changing it.

apiVersion: example.com/v1
kind:    Widget   # nobody knows this kind
spec: {odd:   spacing,  n: 0x10}
---
apiVersion: apps/v1
kind: Deployment
metadata:
    name: 'café'   # four spaces, and lists indented
spec:
    selector:
        matchLabels: {app: web}

    template:
        metadata:
            labels: {app: web, security.istio.io/tlsMode: istio, service.istio.io/canonical-name: web, service.istio.io/canonical-revision: latest}   # in brackets
            annotations:
                prometheus.io/port: '15020'  # the exporter's
                note: >
                    folded text
                    # and no comment
                clew/revision: default
                clew/undo: '{"labels":["security.istio.io/tlsMode","service.istio.io/canonical-name","service.istio.io/canonical-revision"],"annotations":["prometheus.io/path","prometheus.io/scrape","kubectl.kubernetes.io/default-container","istio.io/rev"],"replaced":{"prometheus.io/port":"9102"}}'
                istio.io/rev: default
                kubectl.kubernetes.io/default-container: web
                prometheus.io/path: /stats/prometheus
                prometheus.io/scrape: "true"
                sidecar.istio.io/status: '{"initContainers":["istio-init","istio-proxy"],"containers":null,"volumes":["istio-token","istiod-ca-cert"],"imagePullSecrets":null,"revision":"default"}'
        spec:
            initContainers:
              - name: istio-init
                image: registry.example/clew-proxy:1.0
                args:
                  - capture
                env:
                  - name: CLEW_CAPTURE
                    value: '{"allInbound":true,"outboundRanges":["0.0.0.0/0","::/0"]}'
                resources:
                    limits:
                        cpu: "2"
                        memory: 512Mi
                    requests:
                        cpu: 25m
                        memory: 32Mi
                securityContext:
                    capabilities:
                        add:
                          - NET_ADMIN
                          - NET_RAW
                        drop:
                          - ALL
                    privileged: false
                    runAsUser: 0
                    runAsGroup: 0
                    runAsNonRoot: false
                    readOnlyRootFilesystem: true
                    allowPrivilegeEscalation: false
              - name: istio-proxy
                image: registry.example/clew-proxy:1.0
                args:
                  - proxy
                  - sidecar
                ports:
                  - name: http-envoy-prom
                    containerPort: 15090
                    protocol: TCP
                env:
                  - name: POD_NAME
                    valueFrom:
                        fieldRef:
                            fieldPath: metadata.name
                  - name: POD_NAMESPACE
                    valueFrom:
                        fieldRef:
                            fieldPath: metadata.namespace
                  - name: POD_IPS
                    valueFrom:
                        fieldRef:
                            fieldPath: status.podIPs
                  - name: GOMEMLIMIT
                    valueFrom:
                        resourceFieldRef:
                            resource: limits.memory
                            divisor: "1"
                  - name: CLEW_PROXY
                    value: '{"controlPlane":"clew-control.istio-system.svc:15012","native":true,"grace":"30s","drain":"5s","probes":{"/app-health/web/livez":{"kind":"tcp","port":8080,"timeout":"1s"},"/app-health/web/readyz":{"kind":"http","port":8080,"path":"/ready","timeout":"1s"}},"appMetrics":{"port":9102,"path":"/metrics"}}'
                resources:
                    limits:
                        cpu: "2"
                        memory: 512Mi
                    requests:
                        cpu: 25m
                        memory: 32Mi
                restartPolicy: Always
                volumeMounts:
                  - name: istio-token
                    readOnly: true
                    mountPath: /var/run/secrets/tokens
                  - name: istiod-ca-cert
                    readOnly: true
                    mountPath: /var/run/secrets/istio
                readinessProbe:
                    httpGet:
                        path: /healthz/ready
                        port: 15021
                    timeoutSeconds: 3
                    periodSeconds: 15
                    failureThreshold: 4
                startupProbe:
                    httpGet:
                        path: /healthz/ready
                        port: 15021
                    timeoutSeconds: 3
                    periodSeconds: 1
                    failureThreshold: 600
                lifecycle:
                    preStop:
                        exec:
                            command:
                              - /usr/local/bin/clew-proxy
                              - drain
                securityContext:
                    capabilities:
                        drop:
                          - ALL
                    privileged: false
                    runAsUser: 1337
                    runAsGroup: 1337
                    runAsNonRoot: true
                    readOnlyRootFilesystem: true
                    allowPrivilegeEscalation: false
            # The app itself.
            containers:
              - image: "web:1"
                name: web
                resources: {requests: {cpu: 0.5}}

                livenessProbe:
                    # It has no health page.
                    httpGet:
                        path: /app-health/web/livez
                        port: 15020  # the main port
                    periodSeconds: 5
                readinessProbe: {httpGet: {port: 15020, path: "/app-health/web/readyz"}}
                command:
                  - |+
                    serve  

            volumes:
              -   # scratch space
                name: tmp
                emptyDir: {}
                # sizeLimit: 1Gi
              - name: istio-token
                projected:
                    sources:
                      - serviceAccountToken:
                            audience: istio-ca
                            expirationSeconds: 43200
                            path: istio-token
              - name: istiod-ca-cert
                configMap:
                    name: istio-ca-root-cert

# The end.
...
