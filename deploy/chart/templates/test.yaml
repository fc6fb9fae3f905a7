{{- if .Values.config.registration.manage -}}
{{- /* To find the network plugin. These rights last only as long as the test. */ -}}
{{- $rules := list (dict "apiGroups" (list "apps") "resources" (list "daemonsets" "deployments") "verbs" (list "list")) (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "get")) }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- include "gateway.grant" (dict "root" . "suffix" "test" "rules" $rules "annotations" $hook) }}
---
{{- /* It lacks the selector's labels, or the Service would send it reviews. */}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "gateway.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "gateway.name" . }}
  {{- include "gateway.pod" . | nindent 2 }}
  containers:
    - name: verify
      {{- include "gateway.container" . | nindent 6 }}
      args:
        - verify
        - --config=/etc/admission-gateway/config/gateway.yaml
        - --config-map={{ include "gateway.name" . }}
      volumeMounts:
        {{- include "gateway.configMounts" . | nindent 8 }}
  volumes:
    - name: config
      configMap: {name: {{ include "gateway.name" . }}}
    {{- with include "gateway.directoryVolumes" . }}{{ trim . | nindent 4 }}{{ end }}
{{- end }}
