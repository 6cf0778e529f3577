# Each case is the spec of an IstioOperator, and what must come of it. A place is "Kind/name path", in
# which POD stands for a Deployment's pod and MAIN for that pod's first container.
- name: defaults
  spec: "{}"
  equal:
    Deployment/clew-control MAIN.image: localhost/clew/clew:v1.2.3
    Deployment/clew-control MAIN.args: [control, --revision=default]
    Deployment/clew-control spec.replicas: null
    Deployment/clew-control spec.strategy.rollingUpdate.maxUnavailable: 0
    Deployment/clew-control POD.securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    Service/clew-control spec.ports[1]: {name: https-webhook, port: 443, protocol: TCP, targetPort: 10250}
    HorizontalPodAutoscaler/clew-control spec.maxReplicas: 5
    HorizontalPodAutoscaler/istio-ingressgateway spec.maxReplicas: 5
    PodDisruptionBudget/clew-control spec.maxUnavailable: 1
    PodDisruptionBudget/istio-ingressgateway spec.unhealthyPodEvictionPolicy: AlwaysAllow
    MutatingWebhookConfiguration/clew-injector webhooks[0].clientConfig.caBundle: null
    ValidatingWebhookConfiguration/clew-validator webhooks[1].failurePolicy: Ignore
    Deployment/istio-ingressgateway MAIN.image: localhost/clew/clew-proxy:v1.2.3
    Deployment/istio-ingressgateway MAIN.args: [proxy, router]
    Deployment/istio-ingressgateway POD.serviceAccountName: istio-ingressgateway-service-account
    Deployment/istio-ingressgateway spec.template.metadata.labels.istio: ingressgateway
    Deployment/istio-ingressgateway spec.template.metadata.labels["sidecar.istio.io/inject"]: "false"
    Service/istio-ingressgateway spec.type: LoadBalancer
    Service/istio-ingressgateway spec.ports[1]: {name: http2, port: 80, protocol: TCP, targetPort: 8080}
    Deployment/istio-egressgateway kind: null

- name: the demo profile
  spec: "profile: demo"
  equal:
    Service/istio-egressgateway spec.type: ClusterIP
    Service/istio-ingressgateway spec.ports[4].port: 15443
    HorizontalPodAutoscaler/clew-control kind: null

- name: a revision in another namespace, without CRDs
  spec: "{revision: canary, components: {base: {enabled: false}}, values: {global: {istioNamespace: mesh}}}"
  equal:
    ConfigMap/istio-canary data.mesh: "rootNamespace: mesh\n"
    ClusterRoleBinding/clew-control-canary subjects[0].namespace: mesh
    Service/clew-control-canary spec.selector: {app: clew-control, istio.io/rev: canary}
    Namespace/mesh kind: Namespace
    CustomResourceDefinition/gateways.networking.istio.io kind: null
  contain:
    Deployment/istio-ingressgateway MAIN.env: clew-control-canary.mesh.svc:15012

- name: the nearest hub and tag win
  spec: |
    hub: a.example/all
    tag: all
    components:
      pilot: {tag: own}
      ingressGateways: [{hub: b.example/edge}]
    values: {pilot: {image: pilot}}
  equal:
    Deployment/clew-control MAIN.image: a.example/all/clew:own
    Deployment/istio-ingressgateway MAIN.image: b.example/edge/clew-proxy:all
  contain:
    ConfigMap/clew data.injection: a.example/all/clew-proxy:all
  warnings: ["values.pilot.image: Clew does not act on this setting: it names Istio's image"]

- name: every k8s setting, on the control plane and on a gateway
  spec: |
    components:
      pilot:
        k8s: &k8s
          podAnnotations: {team: mesh}
          env: [{name: GOGC, value: "50"}]
          imagePullPolicy: Never
          priorityClassName: high
          resources: {requests: {cpu: 3}}
          nodeSelector: {pool: edge}
          tolerations: [{operator: Exists}]
          affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
          serviceAnnotations: {lb: internal}
          strategy: {rollingUpdate: {maxSurge: 1}}
          readinessProbe: {periodSeconds: 7}
          securityContext: {runAsUser: 2000}
          hpaSpec: {minReplicas: 2, maxReplicas: 9, scaleTargetRef: {kind: Deployment, name: istiod}}
          podDisruptionBudget: {maxUnavailable: 1}
          volumes: [{name: extra, emptyDir: {}}]
          volumeMounts: [{name: extra, mountPath: /extra}]
      ingressGateways: [{k8s: *k8s}]
  equal:
    Deployment/clew-control spec.template.metadata.annotations.team: mesh
    Deployment/clew-control MAIN.env[2]: {name: GOGC, value: "50"}
    Deployment/clew-control MAIN.imagePullPolicy: Never
    Deployment/clew-control MAIN.resources: {requests: {cpu: "3", memory: 256Mi}}
    Deployment/clew-control MAIN.readinessProbe.httpGet.path: /readyz
    Deployment/clew-control MAIN.readinessProbe.periodSeconds: 7
    Deployment/clew-control MAIN.volumeMounts: [{mountPath: /extra, name: extra}]
    Deployment/clew-control POD.volumes[0].name: extra
    Deployment/clew-control POD.priorityClassName: high
    Deployment/clew-control POD.nodeSelector: {pool: edge}
    Deployment/clew-control POD.tolerations: [{operator: Exists}]
    Deployment/clew-control POD.securityContext: {runAsNonRoot: true, runAsUser: 2000, seccompProfile: {type: RuntimeDefault}}
    Deployment/clew-control spec.strategy.rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    Service/clew-control metadata.annotations: {lb: internal}
    HorizontalPodAutoscaler/clew-control spec.scaleTargetRef.name: clew-control
    HorizontalPodAutoscaler/clew-control spec.maxReplicas: 9
    PodDisruptionBudget/clew-control spec: {maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: clew-control, istio.io/rev: default}}}
    Deployment/istio-ingressgateway spec.template.metadata.annotations.team: mesh
    Deployment/istio-ingressgateway MAIN.imagePullPolicy: Never
    Deployment/istio-ingressgateway MAIN.resources.limits.cpu: "3"
    Deployment/istio-ingressgateway MAIN.securityContext.runAsUser: 2000
    Deployment/istio-ingressgateway POD.priorityClassName: high
  contain:
    Deployment/clew-control POD.affinity: zone
    Deployment/istio-ingressgateway MAIN.env: GOGC
    Deployment/istio-ingressgateway POD.securityContext: ip_unprivileged_port_start

- name: k8s settings win over a component's values, and those over the global ones
  spec: |
    components: {pilot: {k8s: {nodeSelector: {c: k8s}, env: [{name: B, value: k8s}]}}}
    values:
      global: {defaultNodeSelector: {a: global, b: global}, priorityClassName: low, imagePullSecrets: [login]}
      pilot: {nodeSelector: {b: own, c: own}, env: {A: true, B: own}, podLabels: {team: 7, app: other}, memory: {targetAverageUtilization: 70}}
      gateways: {istio-ingressgateway: {type: NodePort, autoscaleEnabled: false, replicaCount: 2}}
  equal:
    Deployment/clew-control POD.nodeSelector: {a: global, b: own, c: k8s}
    Deployment/clew-control POD.priorityClassName: low
    Deployment/clew-control POD.imagePullSecrets: [{name: login}]
    Deployment/clew-control MAIN.env[2]: {name: A, value: "true"}
    Deployment/clew-control MAIN.env[3]: {name: B, value: k8s}
    Deployment/clew-control spec.template.metadata.labels.team: "7"
    Deployment/clew-control spec.template.metadata.labels.app: clew-control
    HorizontalPodAutoscaler/clew-control spec.metrics[1].resource.name: memory
    Deployment/istio-ingressgateway POD.imagePullSecrets: [{name: login}]
    Deployment/istio-ingressgateway spec.replicas: 2
    Service/istio-ingressgateway spec.type: NodePort
    PodDisruptionBudget/istio-ingressgateway spec.maxUnavailable: 1

- name: a budget of the user's is kept, with a warning if it would block a drain
  spec: |
    components:
      pilot: {k8s: {podDisruptionBudget: {minAvailable: 1}}}
      ingressGateways: [{k8s: {replicaCount: 3, podDisruptionBudget: {minAvailable: 60%}}}]
  equal:
    PodDisruptionBudget/clew-control spec.minAvailable: 1
    PodDisruptionBudget/clew-control spec.maxUnavailable: null
  warnings: ["pilot.k8s.podDisruptionBudget: lets no pod be evicted while the number of replicas is 1"]

- name: budgets can be turned off
  spec: "values: {global: {defaultPodDisruptionBudget: {enabled: false}}}"
  equal:
    PodDisruptionBudget/clew-control kind: null
    PodDisruptionBudget/istio-ingressgateway kind: null

- name: replicaCount is the least that the autoscaler keeps
  spec: "components: {pilot: {k8s: {replicaCount: 7}}, ingressGateways: [{k8s: {replicaCount: 3, hpaSpec: {minReplicas: 2}}}]}"
  equal:
    HorizontalPodAutoscaler/clew-control spec.minReplicas: 7
    HorizontalPodAutoscaler/clew-control spec.maxReplicas: 7
    HorizontalPodAutoscaler/istio-ingressgateway spec.minReplicas: 2
  warnings: ["the autoscaler's minimum wins"]

- name: a gateway's ports replace the defaults, and its labels are no part of its selector
  spec: |
    components:
      ingressGateways:
      - {name: edge, label: {istio: edge}, k8s: {service: {ports: [{name: a, port: 80}, {name: b, port: 81, targetPort: 80}]}}}
  equal:
    Service/edge spec.ports: [{name: a, port: 80, protocol: TCP, targetPort: 80}, {name: b, port: 81, protocol: TCP, targetPort: 80}]
    Deployment/edge spec.selector.matchLabels: {clew/gateway: edge}
    Deployment/edge spec.template.metadata.labels.istio: edge
    Deployment/edge MAIN.ports[1]: {containerPort: 80, protocol: TCP}
    Deployment/edge MAIN.ports[2]: null

- name: what Kubernetes takes only one of gives way
  spec: |
    components:
      pilot: {k8s: {strategy: {type: Recreate}, readinessProbe: {tcpSocket: {port: 15012}}}}
      ingressGateways: [{k8s: {strategy: {rollingUpdate: {maxSurge: 0}}, resources: {limits: {cpu: null, memory: 32Mi}}}}]
  equal:
    Deployment/clew-control spec.strategy: {type: Recreate}
    Deployment/clew-control MAIN.readinessProbe.httpGet: null
    Deployment/istio-ingressgateway spec.strategy.rollingUpdate.maxUnavailable: 25%
    Deployment/istio-ingressgateway MAIN.resources: {limits: {memory: 32Mi}, requests: {cpu: 100m, memory: 32Mi}}

- name: istiod's probe is mended
  spec: "components: {pilot: {k8s: {readinessProbe: {httpGet: {path: /ready, port: 8080}}}}}"
  equal:
    Deployment/clew-control MAIN.readinessProbe.httpGet: {path: /readyz, port: 15014}
  warnings: [that is istiod's address]

- name: a revision's validator that fails closed
  spec: "{revision: blue, values: {base: {validationFailurePolicy: Fail}}}"
  equal:
    ValidatingWebhookConfiguration/clew-validator-blue webhooks[0].objectSelector.matchExpressions: [{key: istio.io/rev, operator: In, values: [blue]}]
    ValidatingWebhookConfiguration/clew-validator-blue webhooks[0].clientConfig.service.name: clew-control-blue
    ValidatingWebhookConfiguration/clew-validator-blue webhooks[1].failurePolicy: Fail

- name: no validator
  spec: "{values: {global: {configValidation: false}}}"
  equal:
    ValidatingWebhookConfiguration/clew-validator kind: null

- name: values reach the injector, and do not keep gateways from their proxy
  spec: |
    values:
      global: {proxy: {autoInject: disabled, excludeOutboundPorts: 5432, includeIPRanges: 10.0.0.0/8}}
      sidecarInjectorWebhook: {enableNamespacesByDefault: true, reinvocationPolicy: IfNeeded, neverInjectSelector: [{matchLabels: {istio: ingressgateway}}]}
  equal:
    MutatingWebhookConfiguration/clew-injector webhooks[4].reinvocationPolicy: IfNeeded
    Deployment/istio-ingressgateway MAIN.args: [proxy, router]
  contain:
    ConfigMap/clew data.injection: '"traffic.sidecar.istio.io/excludeOutboundPorts": "5432"'
    ConfigMap/clew data: optInOnly

- name: overlays know the control plane by istiod's name, and cannot disown an object
  spec: |
    revision: a
    components:
      pilot:
        k8s:
          overlays:
          - kind: Deployment
            name: istiod-a
            patches:
            - {path: "spec.template.spec.containers.[name:discovery].livenessProbe"}
            - {path: spec.template.spec.hostNetwork, value: true}
            - {path: metadata.labels, value: {team: mesh}}
            - {path: metadata.annotations.note, value: "a: b"}
          - {kind: Servce, name: istiod-a}
  equal:
    Deployment/clew-control-a MAIN.livenessProbe: null
    Deployment/clew-control-a POD.hostNetwork: true
    Deployment/clew-control-a metadata.annotations.note: "a: b"
    Deployment/clew-control-a metadata.labels.team: mesh
    Deployment/clew-control-a metadata.labels.clew/installation: a
  warnings: ['this component has no Servce istiod-a; did you mean "Service clew-control-a"?']

- name: a gateway's proxy learns what overlays do to its pod
  spec: |
    components:
      ingressGateways:
      - k8s:
          overlays:
          - kind: Deployment
            name: istio-ingressgateway
            patches:
            - {path: spec.template.spec.terminationGracePeriodSeconds, value: 120}
            - {path: spec.template.spec.hostNetwork, value: true}
  equal:
    Deployment/istio-ingressgateway POD.securityContext.sysctls: null
  contain:
    Deployment/istio-ingressgateway MAIN.env: 2m0s

- name: an overlay with a misspelt field
  spec: |
    components:
      pilot:
        k8s:
          overlays:
          - kind: Deployment
            name: istiod
            patches:
            - {path: spec.minReadySecond, value: 3}
  error: '<stdin>:9: components.pilot.k8s.overlays[0].patches[0]: in Deployment istio-system/clew-control, spec.minReadySecond: unknown field; did you mean "minReadySeconds"?'

- name: an overlay for a container that is not there
  spec: 'components: {pilot: {k8s: {overlays: [{kind: Deployment, name: istiod, patches: [{path: "spec.template.spec.containers.[name:discover].tty", value: true}]}]}}}'
  error: the list has no item [name:discover]; did you mean "discovery"?

- name: an overlay that renames
  spec: "components: {pilot: {k8s: {overlays: [{kind: Service, name: istiod, patches: [{path: metadata.name, value: x}]}]}}}"
  error: cannot change the kind, the namespace or the name

- name: an overlay that leaves no container
  spec: "components: {pilot: {k8s: {overlays: [{kind: Deployment, name: istiod, patches: [{path: spec.template.spec.containers}]}]}}}"
  equal:
    Deployment/clew-control POD.containers: null # which is for the API server to refuse

- name: a default that would refuse every pod
  spec: "values: {global: {proxy: {excludeIPRanges: 10.0.0.0/88}}}"
  error: "<stdin>:2: values.global.proxy.excludeIPRanges: annotation traffic.sidecar.istio.io/excludeOutboundIPRanges cannot be"

- name: a gateway's bad annotation
  spec: "components: {ingressGateways: [{k8s: {podAnnotations: {sidecar.istio.io/proxyCPU: lots}}}]}"
  error: 'k8s.podAnnotations["sidecar.istio.io/proxyCPU"]: annotation sidecar.istio.io/proxyCPU cannot be "lots"'

- name: a request above its limit
  spec: "components: {pilot: {k8s: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}}}"
  error: "components.pilot.k8s.resources.requests.cpu: 2 is more than the limit of 1"

- name: an autoscaler with no room
  spec: "components: {pilot: {k8s: {hpaSpec: {minReplicas: 3, maxReplicas: 2}}}}"
  error: "hpaSpec.maxReplicas: 2 is fewer than the minimum of 3 replicas"

- name: the node agent runs on every node, wherever the control plane is sent
  spec: |
    components: {cni: {enabled: true}}
    values: {global: {defaultNodeSelector: {pool: system}, defaultTolerations: [{key: system}]}}
  equal:
    DaemonSet/clew-node MAIN.image: localhost/clew/clew-node:v1.2.3
    DaemonSet/clew-node POD.nodeSelector: {kubernetes.io/os: linux}
    DaemonSet/clew-node POD.tolerations: [{operator: Exists}]
    DaemonSet/clew-node POD.priorityClassName: system-node-critical
    DaemonSet/clew-node MAIN.securityContext.privileged: null
  contain:
    ConfigMap/clew data.injection: '"nodeAgent": true'

- name: the node agent takes the settings of Istio's
  spec: |
    revision: blue
    components:
      cni:
        tag: own
        k8s:
          nodeSelector: {mesh: "yes"}
          replicaCount: 2
          overlays: [{kind: DaemonSet, name: istio-cni-node, patches: [{path: "spec.template.spec.containers.[name:install-cni].workingDir", value: /x}]}]
    values:
      pilot: {cni: {enabled: true}}
      cni: {rollingMaxUnavailable: 3, resources: {limits: {memory: 1Gi}}, excludeNamespaces: [a]}
  equal:
    DaemonSet/clew-node-blue MAIN.image: localhost/clew/clew-node:own
    DaemonSet/clew-node-blue MAIN.args: [agent, --revision=blue]
    DaemonSet/clew-node-blue MAIN.workingDir: /x
    DaemonSet/clew-node-blue MAIN.resources.limits.memory: 1Gi
    DaemonSet/clew-node-blue POD.nodeSelector.mesh: "yes"
    DaemonSet/clew-node-blue spec.updateStrategy.rollingUpdate.maxUnavailable: 3
  warnings: [components.cni.k8s.replicaCount, values.cni.excludeNamespaces]

- name: settings for a node agent that is off
  spec: "values: {cni: {cniBinDir: /bin}}"
  equal:
    DaemonSet/clew-node kind: null
  warnings: [the node agent is off]

- name: a folder of the nodes' that is not a whole path
  spec: "{components: {cni: {enabled: true}}, values: {cni: {cniConfDir: net.d}}}"
  error: 'values.cni.cniConfDir: "net.d" must be an absolute path'

- name: a platform on which no plugin can be chained
  spec: "{components: {cni: {enabled: true}}, values: {global: {platform: openshift}}}"
  error: can only be chained

- name: a misspelt platform
  spec: "values: {global: {platform: microk8}}"
  error: did you mean "microk8s"?

- name: the ambient profile
  spec: "profile: ambient"
  equal:
    DaemonSet/clew-node MAIN.args: [agent, --revision=default, --ambient, --exclude-namespaces=kube-system, --own-namespaces=istio-system]
    DaemonSet/clew-ambient MAIN.image: localhost/clew/clew-proxy:v1.2.3
    DaemonSet/clew-ambient MAIN.args: [proxy, node]
    DaemonSet/clew-ambient MAIN.env[4].value: /var/run/clew/clew-ambient.sock
    DaemonSet/clew-ambient MAIN.env[5].value: '{"controlPlane":"clew-control.istio-system.svc:15012","grace":"30s","drain":"5s"}'
    DaemonSet/clew-ambient MAIN.securityContext.capabilities: {add: [NET_ADMIN, SYS_ADMIN], drop: [ALL]}
    DaemonSet/clew-ambient MAIN.securityContext.privileged: null
    DaemonSet/clew-ambient POD.automountServiceAccountToken: false
    DaemonSet/clew-ambient POD.priorityClassName: system-node-critical
    DaemonSet/clew-ambient POD.tolerations: [{operator: Exists}]
    DaemonSet/clew-ambient spec.updateStrategy.rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    ResourceQuota/clew-ambient kind: null
    Deployment/istio-ingressgateway kind: null

- name: none of Clew's own pods is ambient
  spec: "components: {ztunnel: {enabled: true}}"
  equal:
    DaemonSet/clew-ambient spec.template.metadata.labels["istio.io/dataplane-mode"]: none
    DaemonSet/clew-node spec.template.metadata.labels["istio.io/dataplane-mode"]: none
    Deployment/clew-control spec.template.metadata.labels["istio.io/dataplane-mode"]: none
    Deployment/istio-ingressgateway spec.template.metadata.labels["istio.io/dataplane-mode"]: none

- name: ambient mode on GKE
  spec: "values: {global: {platform: gke}, cni: {ambient: {enabled: true}, excludeNamespaces: []}}"
  equal:
    DaemonSet/clew-node MAIN.args: [agent, --revision=default, --ambient, --exclude-namespaces=, "--own-namespaces=istio-system,kube-system"]
    ResourceQuota/clew-ambient metadata.namespace: istio-system
    ResourceQuota/clew-node kind: null

- name: the node proxy takes the settings of ztunnel
  spec: |
    profile: ambient
    revision: blue
    components:
      ztunnel:
        tag: own
        namespace: elsewhere
        k8s:
          resources: {limits: {memory: 1Gi}}
          overlays: [{kind: DaemonSet, name: ztunnel, patches: [{path: spec.template.spec.terminationGracePeriodSeconds, value: 90}]}]
    values:
      cni: {excludeNamespaces: [a, b], ambient: {dnsCapture: true}}
      ztunnel:
        image: ztunnel
        logLevel: debug,access=off
        env: {ZTUNNEL_WORKER_THREADS: 4}
        nodeSelector: {mesh: "yes"}
        updateStrategy: {rollingUpdate: {maxSurge: 10%}}
  equal:
    DaemonSet/clew-node-blue MAIN.args[3]: --exclude-namespaces=a,b
    DaemonSet/clew-ambient-blue MAIN.image: localhost/clew/clew-proxy:own
    DaemonSet/clew-ambient-blue MAIN.env[5].value: '{"controlPlane":"clew-control-blue.istio-system.svc:15012","logLevel":"DEBUG","concurrency":4,"grace":"1m30s","drain":"5s"}'
    DaemonSet/clew-ambient-blue MAIN.resources.limits.memory: 1Gi
    DaemonSet/clew-ambient-blue POD.nodeSelector: {kubernetes.io/os: linux, mesh: "yes"}
    DaemonSet/clew-ambient-blue spec.updateStrategy.rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  warnings: [components.ztunnel.namespace, values.cni.ambient.dnsCapture, values.ztunnel.image]

- name: the ambient profile with ambient mode turned off keeps the agent
  spec: "{profile: ambient, components: {ztunnel: {enabled: false}}}"
  equal:
    DaemonSet/clew-node MAIN.args: [agent, --revision=default]
    ClusterRole/clew-node rules[3]: null
    DaemonSet/clew-ambient kind: null

- name: settings for a node proxy that is off
  spec: "values: {ztunnel: {logLevel: debug}}"
  warnings: [ambient mode is off]

- name: ambient mode without the node agent
  spec: "{profile: ambient, components: {cni: {enabled: false}}}"
  error: "components.cni.enabled: ambient mode needs the node agent"

- name: an excluded namespace that cannot be one
  spec: '{profile: ambient, values: {cni: {excludeNamespaces: ["a,b"]}}}'
  error: 'values.cni.excludeNamespaces[0]: "a,b" must be'

- name: a node proxy with a log level that there is not
  spec: "{profile: ambient, values: {ztunnel: {logLevel: loud}}}"
  error: "values.ztunnel.logLevel: it must be trace"
