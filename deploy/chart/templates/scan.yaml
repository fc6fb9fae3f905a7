{{/* What a route's rules take, as rules for reading. None of them includes Secrets. */}}
{{- define "gateway.routedRules" -}}
{{- $core := list "configmaps" "endpoints" "limitranges" "namespaces" "nodes" "persistentvolumeclaims" "persistentvolumes" "pods" "podtemplates" "replicationcontrollers" "resourcequotas" "serviceaccounts" "services" }}
{{- $builtIn := list "apiextensions.k8s.io" "apiregistration.k8s.io" "apps" "autoscaling" "batch" "certificates.k8s.io" "coordination.k8s.io" "discovery.k8s.io" "flowcontrol.apiserver.k8s.io" "internal.apiserver.k8s.io" "lifecycle.k8s.io" "networking.k8s.io" "node.k8s.io" "policy" "rbac.authorization.k8s.io" "resource.k8s.io" "scheduling.k8s.io" "storage.k8s.io" "storagemigration.k8s.io" }}
{{- /* A newer cluster has more. */}}
{{- range .Capabilities.APIVersions }}
{{- $group := splitList "/" . | first }}
{{- if and (hasSuffix ".k8s.io" $group) (not (regexMatch "^(admission|authentication|authorization|events)" $group)) }}
{{- $builtIn = append $builtIn $group | uniq | sortAlpha }}
{{- end }}
{{- end }}
{{- range include "gateway.routes" . | fromJsonArray }}
{{- range (.match).rules }}
{{- if or (has "CREATE" .operations) (has "*" .operations) }}
{{- $named := list }}
{{- range .resources }}
{{- $resource := trimSuffix "/*" (toString .) }}
{{- if not (or (contains "/" $resource) (eq $resource "secrets")) }}
{{- $named = append $named $resource }}
{{- end }}
{{- end }}
{{- range $group := .apiGroups }}
{{- if and (has "*" $named) (has $group (list "" "*")) }}
- {{ dict "apiGroups" (list "") "resources" $core | toJson }}
{{- if $group }}
- {{ dict "apiGroups" $builtIn "resources" (list "*") | toJson }}
{{- end }}
{{- else if and $named (kindIs "string" $group) }}
- {{ dict "apiGroups" (list $group) "resources" $named | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
- {apiGroups: [""], resources: [namespaces, replicationcontrollers]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets]}
- {apiGroups: [batch], resources: [cronjobs, jobs]}
{{- range .Values.config.podTemplates }}
{{- if contains "." (toString .group) }}
- {{ dict "apiGroups" (list .group) "resources" (list .resource) | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{- if (.Values.scan).enabled }}
{{- $scan := .Values.scan }}
{{- $name := printf "%s-scan" (include "gateway.name" . | trunc 47 | trimSuffix "-") }}
{{- /* These are not the selector's labels, or the Service would send the Pod reviews. */}}
{{- $labels := dict "app.kubernetes.io/name" "admission-gateway-scan" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- $read := concat (include "gateway.routedRules" . | fromYamlArray) (include "gateway.followedRules" . | fromYamlArray) }}
{{- if $scan.secrets }}
{{- $read = append $read (dict "apiGroups" (list "") "resources" (list "secrets")) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
rules:
  {{- range concat $read ($scan.rules | default list) | uniq }}
  - {{ merge (dict "verbs" (list "get" "list")) . | toJson }}
  {{- end }}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], verbs: [list, create, patch, delete]}
  {{- include "gateway.eventRules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ $labels }}
spec:
  schedule: {{ $scan.schedule | default "17 * * * *" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next run is the retry. An incomplete scan would most likely be so again at once.
      backoffLimit: 0
      template:
        metadata:
          labels: {{ $labels }}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $name }}
          {{- include "gateway.pod" . | nindent 10 }}
          containers:
            - name: scan
              {{- include "gateway.container" . | nindent 14 }}
              args:
                - scan
                - --config=/etc/admission-gateway/config/gateway.yaml
                - --publish
                - --exit-zero
                {{- if $scan.secrets }}
                - --secrets
                {{- end }}
                {{- range $scan.args }}
                - {{ quote . }}
                {{- end }}
              {{- with .Values.env }}
              env:
                {{- toYaml . | nindent 16 }}
              {{- end }}
              volumeMounts:
                {{- include "gateway.configMounts" . | nindent 16 }}
                {{- with .Values.volumeMounts }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
          volumes:
            - name: config
              configMap: {name: {{ include "gateway.name" . }}}
            {{- with include "gateway.directoryVolumes" . }}{{ trim . | nindent 12 }}{{ end }}
            {{- with .Values.volumes }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
{{- end }}
