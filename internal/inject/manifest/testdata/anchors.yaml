apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: web
    labels: &team
      team: shop
  spec:
    template:
      metadata:
        labels: &pods # also the selector
          <<: *team
          app: web
      spec: &spec
        containers:
        - name: web
          livenessProbe: &probe
            httpGet: {port: 80}
          readinessProbe:
            <<: *probe
            periodSeconds: 2
        # Sized for the sales.
        - name: istio-proxy
          image: auto # the mesh's
    selector:
      matchLabels: *pods
- apiVersion: v1
  kind: Pod
  metadata:
    name: bare
    labels: *team
    annotations:
      sidecar.istio.io/inject: "false"
  spec: *spec
