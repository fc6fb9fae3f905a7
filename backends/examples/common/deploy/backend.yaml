# The gateway's own namespace is exempt from its routes, so this backend can't block its own Pods.
apiVersion: apps/v1
kind: Deployment
metadata: {name: "NAME", namespace: admission-gateway}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: "NAME"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "NAME"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: "NAME"}
      containers:
        - name: backend
          image: registry.example.com/NAME:0.1.0
          ports: [{containerPort: 8080}]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 2
          # It keeps answering until the Service has stopped sending it calls.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: "NAME", namespace: admission-gateway}
spec:
  selector: {app.kubernetes.io/name: "NAME"}
  ports: [{port: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: "NAME", namespace: admission-gateway}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: "NAME"}
