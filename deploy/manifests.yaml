---
# Source: admission-gateway/templates/networkpolicy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: admission-gateway
      app.kubernetes.io/instance: "admission-gateway"
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https, protocol: TCP}]
    - ports: [{port: admin, protocol: TCP}]

---
# Source: admission-gateway/templates/availability.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: admission-gateway
      app.kubernetes.io/instance: "admission-gateway"

---
# Source: admission-gateway/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"

---
# Source: admission-gateway/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    # When this changes too, the running gateway lets keys pass that it does not know.
    admission-gateway.internal/image: "admission-gateway:0.2.0"
data:
  gateway.yaml: |
    admin:
      listen: :9090
    backends: []
    registration:
      manage: true
      name: admission-gateway
      service: admission-gateway/admission-gateway:443
    routes: []
    server:
      listen: :8443

---
# Source: admission-gateway/templates/registration.yaml
# The gateway deletes this after a break glass. Applying it again restores the registration.
apiVersion: v1
kind: ConfigMap
metadata:
  name: admission-gateway-installed
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
---
# Source: admission-gateway/templates/moved-webhooks.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admission-gateway-parking
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
  annotations: {"argocd.argoproj.io/sync-wave":"2"}
rules:
  []

---
# Source: admission-gateway/templates/registration.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admission-gateway-registration
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    admission-gateway.internal/metadata: "{\"annotations\":{},\"labels\":{\"app.kubernetes.io/instance\":\"admission-gateway\",\"app.kubernetes.io/name\":\"admission-gateway\"}}"
    # Argo CD deletes the last wave first, so the registration goes before the Service does.
    argocd.argoproj.io/sync-wave: "1"
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [admission-gateway-registration]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: ["admission-gateway"]
    verbs: ["get","list","watch","create","update","patch","delete"]
---
# Source: admission-gateway/templates/role-for-reports.yaml
# Whoever may view a namespace may read the Reports that `scan --publish` writes there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admission-gateway-view-reports
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [openreports.io], resources: [reports], verbs: [get, list, watch]}

---
# Source: admission-gateway/templates/registration.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: admission-gateway-registration
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    argocd.argoproj.io/sync-wave: "1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admission-gateway-registration}
subjects:
  - {kind: ServiceAccount, namespace: "admission-gateway", name: admission-gateway}

---
# Source: admission-gateway/templates/registration.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    admission-gateway.internal/metadata: "{\"labels\":{\"app.kubernetes.io/instance\":\"admission-gateway\",\"app.kubernetes.io/name\":\"admission-gateway\"}}"
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [admission-gateway]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["admission-gateway"]
    verbs: ["get","list","watch","create","update","patch","delete"]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [admission-gateway-last-good]
    verbs: [get, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [admission-gateway-installed]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["admission-gateway-certificate"]
    verbs: ["get","list","watch","create","update","patch","delete"]
---
# Source: admission-gateway/templates/role-for-overrides.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: admission-gateway-overrides
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [admission-gateway-overrides]
    verbs: [get]
---
# Source: admission-gateway/templates/registration.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: admission-gateway}
subjects:
  - {kind: ServiceAccount, namespace: "admission-gateway", name: admission-gateway}
---
# Source: admission-gateway/templates/role-for-overrides.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: admission-gateway-overrides
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: admission-gateway-overrides}
subjects:
  - {kind: ServiceAccount, namespace: "admission-gateway", name: admission-gateway}

---
# Source: admission-gateway/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 9090, targetPort: admin}

---
# Source: admission-gateway/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: admission-gateway
  namespace: "admission-gateway"
  labels:
    app.kubernetes.io/name: admission-gateway
    app.kubernetes.io/instance: "admission-gateway"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  # Time for the Service to start using a new Pod before an old one stops.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: admission-gateway
      app.kubernetes.io/instance: "admission-gateway"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: admission-gateway
        app.kubernetes.io/name: admission-gateway
      annotations:
        # These settings are read once, so a change to them replaces the Pods.
        admission-gateway.internal/start-settings: "ce99a521b1a89d26"
    spec:
      serviceAccountName: admission-gateway
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: admission-gateway
              app.kubernetes.io/instance: "admission-gateway"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: admission-gateway
              app.kubernetes.io/instance: "admission-gateway"
      containers:
        - name: gateway
          image: "admission-gateway:0.2.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - serve
            - --config=/etc/admission-gateway/config/gateway.yaml
          env:
            - {name: ADMISSION_GATEWAY_LOG_LEVEL, value: info}
            # Variables, since an older image would refuse the flags.
            - {name: ADMISSION_GATEWAY_CONFIG_MAP, value: admission-gateway}
            - {name: ADMISSION_GATEWAY_LAST_GOOD, value: /etc/admission-gateway/last-good/gateway.yaml}
            - {name: TOKIO_WORKER_THREADS, value: "4"}
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: config, mountPath: /etc/admission-gateway/config, readOnly: true}
            - {name: last-good, mountPath: /etc/admission-gateway/last-good, readOnly: true}
      volumes:
        - name: config
          # If it is deleted, Pods still start, on the last good configuration.
          configMap: {name: admission-gateway, optional: true}
        - name: last-good
          configMap: {name: admission-gateway-last-good, optional: true}
