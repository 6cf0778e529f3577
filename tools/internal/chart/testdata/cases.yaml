# The chart with "values" must give the objects that clew install does with "spec", which by default
# is just those values. With "refusal", Helm must fail and say that. With "warnings", it must name those values.
- name: the defaults
  values: {}
- name: minimal
  values: {profile: minimal}
  spec: {profile: minimal}
- name: demo, with changes to the profile's own settings
  values: {profile: demo, meshConfig: {accessLogFile: "", accessLogEncoding: JSON}, pilot: {autoscaleEnabled: true}}
  spec: {profile: demo, meshConfig: {accessLogFile: "", accessLogEncoding: JSON}, values: {pilot: {autoscaleEnabled: true}}}
- name: ambient
  values: {profile: ambient}
  spec: {profile: ambient}
- name: a revision in a namespace of its own
  namespace: mesh
  values: {revision: 1-2, global: {istioNamespace: mesh}, cni: {ambient: {enabled: true}}}
- name: a revision that reads as a number, in a namespace that reads as a stand-in
  namespace: the-revision
  values: {revision: "12", global: {istioNamespace: the-revision}}
- name: the values of Istio's chart istiod
  values: {hub: registry.example/mesh, tag: "1.20", autoscaleMin: 2, replicaCount: 4, resources: {limits: {memory: 1Gi}}, env: {A: 1}, pilot: {replicaCount: 2}}
  spec:
    hub: registry.example/mesh
    tag: "1.20"
    values: {pilot: {autoscaleMin: 2, replicaCount: 2, resources: {limits: {memory: 1Gi}}, env: {A: 1}}}
- name: gateways turned off and on
  values: {gateways: {istio-ingressgateway: {enabled: false}, istio-egressgateway: {enabled: true}}}
  spec: {components: {ingressGateways: [{enabled: false}], egressGateways: [{enabled: true}]}}
- name: global values
  values:
    cni: {ambient: {enabled: true}}
    base: {enableCRDTemplates: false, validationFailurePolicy: Fail}
    global:
      hub: registry.example/mesh
      tag: "2"
      imagePullPolicy: Always
      imagePullSecrets: [a, b]
      priorityClassName: high
      defaultNodeSelector: {pool: system, spot: false}
      defaultTolerations: [{key: system, operator: Exists}]
      defaultPodDisruptionBudget: {enabled: false}
- name: injection
  values:
    global:
      configValidation: false
      proxy:
        image: mine
        autoInject: disabled
        holdApplicationUntilProxyStarts: true
        logLevel: warning
        resources: {requests: {memory: 2Gi}, limits: {cpu: 10m}}
        includeIPRanges: 10.0.0.0/8
        excludeIPRanges: 10.1.0.0/16
        includeInboundPorts: ""
        excludeInboundPorts: 22
        includeOutboundPorts: "80,443"
        excludeOutboundPorts: 5432
    sidecarInjectorWebhook:
      enableNamespacesByDefault: true
      neverInjectSelector: [{matchLabels: {job: batch}}]
      alwaysInjectSelector: [{matchExpressions: [{key: mesh, operator: Exists}]}]
      injectedAnnotations: {team.example/note: "a: b\n{{ c }}", team.example/size: 1000000}
      rewriteAppHTTPProbe: false
      reinvocationPolicy: IfNeeded
- name: Istio's images are not taken
  values: {global: {proxy: {image: registry.example/istio/proxyv2:1.24}}, pilot: {image: pilot}}
- name: a null takes a default away
  values: {global: {proxy: {resources: {limits: null}}}, gateways: {istio-ingressgateway: {resources: {limits: {cpu: null}}}}}
- name: the control plane
  values:
    global: {defaultNodeSelector: {pool: system, zone: a}, defaultTolerations: [{operator: Exists}]}
    pilot:
      enabled: true
      hub: registry.example/own
      tag: "3"
      image: control
      autoscaleMin: 3
      autoscaleMax: 9
      cpu: {targetAverageUtilization: 60}
      memory: {targetAverageUtilization: 70}
      autoscaleBehavior: {scaleDown: {stabilizationWindowSeconds: 600}}
      rollingMaxSurge: 0
      env: {GOGC: 50, POD_NAME: fixed}
      resources: {requests: {cpu: 1, memory: 2048Mi}}
      nodeSelector: {zone: b}
      tolerations: []
      affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      podAnnotations: {prometheus.io/scrape: false}
      podLabels: {team: mesh, app: other}
      deploymentLabels: {team: mesh, app: other}
      serviceAnnotations: {a: b}
      serviceAccountAnnotations: {c: d}
      ipFamilies: [IPv4, IPv6]
      ipFamilyPolicy: PreferDualStack
      cni: {enabled: true}
- name: fixed replicas
  values:
    pilot: {autoscaleEnabled: false, replicaCount: 3, rollingMaxUnavailable: 50%}
    gateways: {istio-ingressgateway: {replicaCount: 0, customService: true}}
- name: replicas raise the autoscaler
  values: {pilot: {replicaCount: 7}}
- name: a gateway
  values: &gateway
    meshConfig:
      enablePrometheusMerge: false
      defaultConfig: {concurrency: 3, terminationDrainDuration: 12s, proxyMetadata: {GOGC: "200"}}
    gateways:
      istio-ingressgateway:
        enabled: true
        name: edge
        injectionTemplate: gateway
        labels: {app: edge, istio: edge, version: v2, team: web}
        type: NodePort
        loadBalancerIP: 192.0.2.1
        loadBalancerSourceRanges: [192.0.2.0/24]
        externalTrafficPolicy: Local
        ports: [{name: a, port: 80, targetPort: 8080}, {name: b, port: 81, targetPort: 8080}, {name: c, port: 5432}, {name: d, port: 15090}, {name: e, port: 9, targetPort: named}]
        serviceAccount: {annotations: {a: b}}
        serviceAnnotations: {c: d}
        podAnnotations: {proxy.istio.io/config: "{concurrency: 4, gatewayTopology: {numTrustedProxies: 1}}", sidecar.istio.io/logLevel: debug}
        autoscaleEnabled: true
        autoscaleMin: 2
        autoscaleMax: 3
        cpu: {targetAverageUtilization: 50}
        memory: {targetAverageUtilization: 50}
        rollingMaxSurge: 1
        rollingMaxUnavailable: 1
        env: {A: b}
        nodeSelector: {pool: edge}
        tolerations: [{key: edge, operator: Exists}]
        ipFamilies: [IPv6]
        ipFamilyPolicy: SingleStack
  spec: {values: *gateway, components: {ingressGateways: [{name: edge}]}}
- name: the node agent
  values:
    global: {platform: k3s}
    cni:
      enabled: true
      chained: true
      hub: registry.example/own
      tag: "4"
      image: agent
      pullPolicy: Never
      cniBinDir: /bin/cni
      env: {A: b}
      resources: {limits: {memory: 16Mi}}
      affinity: {nodeAffinity: {}}
      tolerations: [{key: a, operator: Exists}]
      podAnnotations: {a: b}
      podLabels: {c: d}
      daemonSetLabels: {e: f}
      rollingMaxUnavailable: 2
- name: the node agent by its old name
  values: {istio_cni: {enabled: true}, cni: {cniConfDir: /etc/net.d}, global: {platform: minikube}}
- name: the node proxy
  values:
    global: {platform: gke, imagePullSecrets: [a]}
    cni: {ambient: {enabled: true}, excludeNamespaces: [kube-system, "", monitoring]}
    ztunnel:
      hub: registry.example/own
      tag: "5"
      image: registry.example/whole:6
      imagePullPolicy: Never
      imagePullSecrets: [a, b]
      logLevel: error
      terminationGracePeriodSeconds: 90
      env: {ZTUNNEL_WORKER_THREADS: 4}
      resources: {requests: {cpu: 500m}}
      nodeSelector: {pool: mesh}
      affinity: {nodeAffinity: {}}
      tolerations: [{key: a, operator: Exists}]
      labels: {a: b}
      annotations: {c: d}
      podLabels: {e: f}
      podAnnotations: {g: h}
      volumes: [{name: scratch, emptyDir: {}}]
      volumeMounts: [{name: scratch, mountPath: /scratch}]
      updateStrategy: {type: OnDelete}
- name: values with no effect
  values: {telemetry: {enabled: true}, global: {meshID: one, parents: own, network: ""}, traceSampling: 1, pilot: {env: {PILOT_ENABLE_STATUS: true}}}
  spec: {values: {pilot: {env: {PILOT_ENABLE_STATUS: true}}}}
  warnings: [telemetry, traceSampling, global.meshID, global.parents, pilot.env.PILOT_ENABLE_STATUS]

- {name: an unknown value, values: {pilot: {replicas: 2}}, refusal: replicas}
- {name: a tag that YAML has rounded, values: {global: {tag: 1.20}}, refusal: /global/tag}
- {name: an unknown profile, values: {profile: empty}, refusal: /profile}
- {name: a revision that is no name, values: {revision: 'a"b'}, refusal: "revision: "}
- {name: another namespace, values: {global: {istioNamespace: mesh}}, refusal: use --namespace mesh}
- {name: no control plane, values: {pilot: {replicaCount: 0}}, refusal: at least 1}
- {name: bounds that cross, values: {pilot: {autoscaleMin: 3, autoscaleMax: 2}}, refusal: fewer than the minimum}
- {name: a request above its limit, values: {pilot: {resources: {requests: {cpu: 2}, limits: {cpu: 500m}}}}, refusal: more than the limit}
- {name: an unknown log level, values: {profile: minimal, global: {proxy: {logLevel: loud}}}, refusal: '"loud" must be'}
- {name: ambient with no agent, values: {profile: ambient, cni: {enabled: false}}, refusal: needs the node agent}
- {name: an agent on OpenShift, values: {global: {platform: openshift}, cni: {enabled: true}}, refusal: can only be chained}
- {name: an outside CA, values: {pilot: {env: {EXTERNAL_CA: ISTIOD_RA_KUBERNETES_API}}}, refusal: only clew install}
- name: an annotation for the injector
  values: {gateways: {istio-ingressgateway: {podAnnotations: {sidecar.istio.io/proxyCPU: 1}}}}
  refusal: only clew install acts on
- {name: an address for a range, values: {global: {proxy: {excludeIPRanges: 10.0.0.1}}}, refusal: global.proxy.excludeIPRanges}
- {name: a range of ports, values: {global: {proxy: {excludeOutboundPorts: 80-90}}}, refusal: global.proxy.excludeOutboundPorts}
