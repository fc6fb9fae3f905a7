{{- $config := .Values.config -}}
{{- $secret := include "gateway.mountedSecret" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  # Time for the Service to start using a new Pod before an old one stops.
  minReadySeconds: 5
  strategy:
    {{- if .Values.hostNetwork }}
    # A new Pod needs a node's ports, which an old one must give up if there is no node to spare.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml (merge (include "gateway.selector" . | fromYaml) .Values.podLabels) | nindent 8 }}
      annotations:
        # These settings are read once, so a change to them replaces the Pods.
        admission-gateway.internal/start-settings: {{ list (omit $config.server "tls") $config.admin | toJson | sha256sum | trunc 16 | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "gateway.name" . }}
      {{- include "gateway.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key, $value := pick .Values "priorityClassName" "affinity" }}
      {{- if $value }}
      {{- toYaml (dict $key $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "gateway.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: gateway
          {{- include "gateway.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/admission-gateway/config/gateway.yaml
            {{- if $secret }}
            # Flags, since older Pods read the same ConfigMap and may lack this volume.
            - --cert-file=/etc/admission-gateway/tls/tls.crt
            - --key-file=/etc/admission-gateway/tls/tls.key
            {{- end }}
          env:
            - {name: ADMISSION_GATEWAY_LOG_LEVEL, value: {{ .Values.logLevel }}}
            {{- if $config.registration.manage }}
            # Variables, since an older image would refuse the flags.
            - {name: ADMISSION_GATEWAY_CONFIG_MAP, value: {{ include "gateway.name" . }}}
            - {name: ADMISSION_GATEWAY_LAST_GOOD, value: /etc/admission-gateway/last-good/gateway.yaml}
            {{- end }}
            {{- with .Values.workerThreads }}
            - {name: TOKIO_WORKER_THREADS, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $config.server.listen | splitList ":" | last }}}
            - {name: admin, containerPort: {{ $config.admin.listen | splitList ":" | last }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- include "gateway.configMounts" . | nindent 12 }}
            {{- if $secret }}
            - {name: tls, mountPath: /etc/admission-gateway/tls, readOnly: true}
            {{- end }}
            {{- if $config.registration.manage }}
            - {name: last-good, mountPath: /etc/admission-gateway/last-good, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          # If it is deleted, Pods still start, on the last good configuration.
          configMap: {name: {{ include "gateway.name" . }}, optional: true}
        {{- with include "gateway.directoryVolumes" . }}{{ trim . | nindent 8 }}{{ end }}
        {{- if $secret }}
        - name: tls
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
        {{- if $config.registration.manage }}
        - name: last-good
          configMap: {name: {{ include "gateway.lastGood" . }}, optional: true}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
