# Objects for a backend whose author gave none, with the defaults that an API server fills in.
apiVersion: v1
kind: Pod
metadata:
  name: sample
  labels: {app.kubernetes.io/name: sample}
  annotations: {example.com/purpose: test-backend}
spec:
  serviceAccountName: default
  restartPolicy: Always
  securityContext: {}
  initContainers:
    - {name: prepare, image: "registry.example.com/prepare:1.0.0", resources: {}}
  containers:
    - name: app
      image: registry.example.com/app:1.0.0
      imagePullPolicy: IfNotPresent
      env: [{name: MODE, value: sample}]
      ports: [{containerPort: 8080, protocol: TCP}]
      resources: {limits: {cpu: 100m, memory: 64Mi}, requests: {cpu: 100m, memory: 64Mi}}
      securityContext: {runAsNonRoot: true, privileged: false}
      volumeMounts: [{name: scratch, mountPath: /scratch}]
  volumes: [{name: scratch, emptyDir: {}}]
---
# No labels, annotations or volumes, and an image that most policies refuse.
apiVersion: v1
kind: Pod
metadata: {name: bare}
spec:
  securityContext: {}
  containers: [{name: app, image: "nginx:latest", resources: {}}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sample
  labels: {app.kubernetes.io/name: sample}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: sample}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sample}
    spec:
      securityContext: {}
      containers: [{name: app, image: "registry.example.com/app:1.0.0", resources: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: sample}
spec:
  type: ClusterIP
  ports: [{port: 80, targetPort: 8080, protocol: TCP}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sample}
data: {mode: sample}
---
apiVersion: v1
kind: Secret
metadata: {name: sample}
type: Opaque
stringData: {password: not-a-real-password}
---
apiVersion: v1
kind: Namespace
metadata: {name: sample}
spec: {finalizers: [kubernetes]}
---
request:
  operation: UPDATE
  resource: {version: v1, resource: pods}
  subResource: ephemeralcontainers
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: sample}
    spec:
      containers: &containers [{name: app, image: "registry.example.com/app:1.0.0", resources: {}}]
      ephemeralContainers: [{name: debug, image: "registry.example.com/debug:1.0.0", resources: {}}]
  oldObject: {apiVersion: v1, kind: Pod, metadata: {name: sample}, spec: {containers: *containers}}
---
request:
  resource: {group: apps, version: v1, resource: deployments}
  subResource: scale
  object: {apiVersion: autoscaling/v1, kind: Scale, metadata: {name: sample}, spec: {}}
  oldObject: {apiVersion: autoscaling/v1, kind: Scale, metadata: {name: sample}, spec: {replicas: 2}}
---
request:
  operation: CONNECT
  name: sample
  resource: {version: v1, resource: pods}
  subResource: exec
  object: {apiVersion: v1, kind: PodExecOptions, container: app, command: [sh], stdin: true}
