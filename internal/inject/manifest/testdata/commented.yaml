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
            labels: {app: web}   # in brackets
            annotations:
                prometheus.io/port: '9102'  # the exporter's
                note: >
                    folded text
                    # and no comment
        spec:
            # The app itself.
            containers:
              - image: "web:1"
                name: web
                resources: {requests: {cpu: 0.5}}

                livenessProbe:
                    # It has no health page.
                    tcpSocket:
                        port: 8080  # the main port
                    periodSeconds: 5
                readinessProbe: {httpGet: {port: 8080, path: "/ready"}}
                command:
                  - |+
                    serve  

            volumes:
              -   # scratch space
                name: tmp
                emptyDir: {}
                # sizeLimit: 1Gi

# The end.
...
