package operator

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/install/tree"
)

// Values are those of Istio's Helm charts. A component's k8s settings win over them.
type Values struct {
	Global   Global         `json:"global"`
	Pilot    PilotValues    `json:"pilot"`
	CNI      CNIValues      `json:"cni"`
	Ztunnel  ZtunnelValues  `json:"ztunnel"`
	IstioCNI CNIUsage       `json:"istio_cni"`
	Injector InjectorValues `json:"sidecarInjectorWebhook"`
	Gateways struct {
		Ingress GatewayValues `json:"istio-ingressgateway"`
		Egress  GatewayValues `json:"istio-egressgateway"`

		_ struct{} `ignored:"enabled securityContext seccompProfile"`
	} `json:"gateways"`
	Base struct {
		FailurePolicy FailurePolicy `json:"validationFailurePolicy"`
		Definitions   *bool         `json:"enableCRDTemplates"`

		_ struct{} `ignored:"enableIstioConfigCRDs excludedCRDs validateGateway validationCABundle validationURL"`
	} `json:"base"`
	Profile    string     `json:"profile"`
	Revision   string     `json:"revision"`
	MeshConfig *tree.Node `json:"meshConfig"`

	_ struct{} `ignored:"telemetry istiodRemote ownerName revisionTags defaultRevision"`
	_ struct{} `ignored:"compatibilityVersion experimental gatewayClasses"`
}

// Global is what bears on every component.
type Global struct {
	Hub              string                 `json:"hub"`
	Tag              string                 `json:"tag"`
	Namespace        string                 `json:"istioNamespace"`
	Platform         Platform               `json:"platform"`
	ImagePullPolicy  PullPolicy             `json:"imagePullPolicy"`
	ImagePullSecrets []string               `json:"imagePullSecrets"`
	PriorityClass    string                 `json:"priorityClassName"`
	NodeSelector     map[string]tree.Scalar `json:"defaultNodeSelector"`
	Tolerations      []corev1.Toleration    `json:"defaultTolerations"`
	DisruptionBudget struct {
		Enabled *bool `json:"enabled"`
	} `json:"defaultPodDisruptionBudget"`
	Proxy ProxyValues `json:"proxy"`
	// ConfigValidation is whether there is a validating webhook. Unset, there is.
	ConfigValidation *bool `json:"configValidation"`

	_ struct{} `ignored:"agentgateway arch caAddress caName certSigners configCluster defaultResources"`
	_ struct{} `ignored:"enableReaderRBAC externalIstiod ipFamilies ipFamilyPolicy istiod jwtPolicy logAsJson logging meshID"`
	_ struct{} `ignored:"meshNetworks mountMtlsCerts multiCluster nativeNftables network networkPolicy"`
	_ struct{} `ignored:"omitSidecarInjectorConfigMap operatorManageWebhooks pilotCertProvider podDNSSearchNamespaces"`
	_ struct{} `ignored:"proxy_init readerServiceAccount remotePilotAddress resourceScope revision sds sts tracer"`
	_ struct{} `ignored:"trustBundleName variant waypoint"`
}

// ProxyValues are the defaults of every sidecar.
type ProxyValues struct {
	// Image is a name below the hub or, if it has a slash, a whole reference.
	Image      string                                  `json:"image"`
	AutoInject AutoInject                              `json:"autoInject"`
	Resources  tree.Patch[corev1.ResourceRequirements] `json:"resources"`
	LogLevel   *tree.Scalar                            `json:"logLevel"`
	// Hold can only be true: an app never starts before its sidecar can serve.
	Hold *bool `json:"holdApplicationUntilProxyStarts"`

	IncludeIPRanges      *tree.Scalar `json:"includeIPRanges"`
	ExcludeIPRanges      *tree.Scalar `json:"excludeIPRanges"`
	IncludeInboundPorts  *tree.Scalar `json:"includeInboundPorts"`
	ExcludeInboundPorts  *tree.Scalar `json:"excludeInboundPorts"`
	IncludeOutboundPorts *tree.Scalar `json:"includeOutboundPorts"`
	ExcludeOutboundPorts *tree.Scalar `json:"excludeOutboundPorts"`

	_ struct{} `ignored:"clusterDomain componentLogLevel enableCoreDump lifecycle outlierLogPath privileged seccompProfile"`
	_ struct{} `ignored:"readinessFailureThreshold readinessInitialDelaySeconds readinessPeriodSeconds startupProbe statusPort tracer"`
}

// InjectorValues say which pods get a sidecar.
type InjectorValues struct {
	EveryNamespace bool                   `json:"enableNamespacesByDefault"`
	Never          []metav1.LabelSelector `json:"neverInjectSelector"`
	Always         []metav1.LabelSelector `json:"alwaysInjectSelector"`
	Annotations    map[string]tree.Scalar `json:"injectedAnnotations"`
	RewriteProbes  *tree.Scalar           `json:"rewriteAppHTTPProbe"`
	Reinvocation   Reinvocation           `json:"reinvocationPolicy"`

	_ struct{} `ignored:"injectionURL templates defaultTemplates"`
}

// WorkloadValues are those that the control plane and the gateways have in common.
type WorkloadValues struct {
	Enabled          *bool       `json:"enabled"`
	ReplicaCount     *int32      `json:"replicaCount"`
	AutoscaleEnabled *bool       `json:"autoscaleEnabled"`
	AutoscaleMin     *int32      `json:"autoscaleMin"`
	AutoscaleMax     *int32      `json:"autoscaleMax"`
	CPU              Utilization `json:"cpu"`
	Memory           Utilization `json:"memory"`

	MaxSurge       *intstr.IntOrString `json:"rollingMaxSurge"`
	MaxUnavailable *intstr.IntOrString `json:"rollingMaxUnavailable"`

	Env                map[string]tree.Scalar                  `json:"env"`
	Resources          tree.Patch[corev1.ResourceRequirements] `json:"resources"`
	NodeSelector       map[string]tree.Scalar                  `json:"nodeSelector"`
	Tolerations        []corev1.Toleration                     `json:"tolerations"`
	PodAnnotations     map[string]tree.Scalar                  `json:"podAnnotations"`
	ServiceAnnotations map[string]tree.Scalar                  `json:"serviceAnnotations"`
	IPFamilies         []corev1.IPFamily                       `json:"ipFamilies"`
	IPFamilyPolicy     corev1.IPFamilyPolicy                   `json:"ipFamilyPolicy"`
}

// Utilization is an autoscaler's target, in percent of what a pod requests.
type Utilization struct {
	Target int32 `json:"targetAverageUtilization"`
}

// PilotValues are the control plane's.
type PilotValues struct {
	WorkloadValues
	Hub                string                                         `json:"hub"`
	Tag                string                                         `json:"tag"`
	Image              string                                         `json:"image"`
	AutoscaleBehavior  *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"autoscaleBehavior"`
	Affinity           *corev1.Affinity                               `json:"affinity"`
	TopologySpread     []corev1.TopologySpreadConstraint              `json:"topologySpreadConstraints"`
	DeploymentLabels   map[string]tree.Scalar                         `json:"deploymentLabels"`
	PodLabels          map[string]tree.Scalar                         `json:"podLabels"`
	AccountAnnotations map[string]tree.Scalar                         `json:"serviceAccountAnnotations"`
	CNI                CNIUsage                                       `json:"cni"`

	_ struct{} `ignored:"configMap crlConfigMapName envVarFrom extraContainerArgs istiodRemote jwksResolverExtraRootCA"`
	_ struct{} `ignored:"keepaliveMaxServerConnectionAge seccompProfile taint traceSampling trustedZtunnelNamespace variant"`
	_ struct{} `ignored:"volumeMounts volumes"`
}

// GatewayValues are those of every ingress gateway, or of every egress gateway.
type GatewayValues struct {
	WorkloadValues
	Name                     string                              `json:"name"`
	Labels                   map[string]tree.Scalar              `json:"labels"`
	Ports                    []corev1.ServicePort                `json:"ports"`
	Type                     ServiceType                         `json:"type"`
	CustomService            bool                                `json:"customService"`
	LoadBalancerIP           string                              `json:"loadBalancerIP"`
	LoadBalancerSourceRanges []string                            `json:"loadBalancerSourceRanges"`
	ExternalTrafficPolicy    corev1.ServiceExternalTrafficPolicy `json:"externalTrafficPolicy"`
	ServiceAccount           struct {
		Annotations map[string]tree.Scalar `json:"annotations"`
	} `json:"serviceAccount"`
	// InjectionTemplate can only be "gateway": there is no other way in which a gateway is made.
	InjectionTemplate string `json:"injectionTemplate"`

	_ struct{} `ignored:"additionalContainers configVolumes ingressPorts runAsRoot secretVolumes"`
	_ struct{} `ignored:"podAntiAffinityLabelSelector podAntiAffinityTermLabelSelector"`
}

// AutoInject says whether a namespace's label is enough for its pods to get a sidecar.
type AutoInject string

// OptInOnly is the AutoInject under which each pod must also ask.
const OptInOnly AutoInject = "disabled"

// Choices implements [tree.Choice].
func (AutoInject) Choices() []string { return []string{"enabled", string(OptInOnly)} }

// Reinvocation is an [admissionv1.ReinvocationPolicyType].
type Reinvocation string

// Choices implements [tree.Choice].
func (Reinvocation) Choices() []string {
	return []string{string(admissionv1.NeverReinvocationPolicy), string(admissionv1.IfNeededReinvocationPolicy)}
}

// FailurePolicy is an [admissionv1.FailurePolicyType].
type FailurePolicy string

// Choices implements [tree.Choice].
func (FailurePolicy) Choices() []string {
	return []string{string(admissionv1.Ignore), string(admissionv1.Fail)}
}

// ServiceType is a [corev1.ServiceType] that has pods behind it.
type ServiceType string

// Choices implements [tree.Choice].
func (ServiceType) Choices() []string {
	return []string{string(corev1.ServiceTypeClusterIP), string(corev1.ServiceTypeNodePort), string(corev1.ServiceTypeLoadBalancer)}
}
