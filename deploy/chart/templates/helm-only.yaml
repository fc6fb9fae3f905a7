{{- /* What Helm needs when it has a cluster. `helm template` finds nothing by `lookup`, and so renders none of this. */ -}}
{{- if and .Values.config.registration.manage (lookup "v1" "Namespace" "" "default") }}
{{- $name := include "gateway.registrationName" . }}
{{- $filled := list (list "coordination.k8s.io/v1" "Lease" .Release.Namespace $name) (list "v1" "ConfigMap" .Release.Namespace (include "gateway.lastGood" .)) }}
{{- with include "gateway.sharedSecret" . }}
{{- $filled = append $filled (list "v1" "Secret" $.Release.Namespace .) }}
{{- end }}

{{- /* A registration that is renamed keeps its owner, so it is removed like one that is uninstalled. */}}
{{- $removed := dict $name "pre-delete" }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (printf "%s-registration" (include "gateway.name" .)) }}
{{- range $role.rules }}
{{- if and (has "validatingwebhookconfigurations" .resources) (not (has $name .resourceNames)) }}
{{- $_ := set $removed (first .resourceNames) "post-upgrade" }}
{{- end }}
{{- end }}

{{- range $kind := list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
{{- $filled = append $filled (list "admissionregistration.k8s.io/v1" $kind "" $name) }}
{{- range $which, $when := $removed }}
---
# Helm puts this in the registration's place and deletes it, which needs no Pod.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $which | quote }}
  annotations:
    helm.sh/hook: {{ $when }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}

{{- /* After a break glass this restores the registration, even if no replica ran to delete the mark. */}}
{{- $kind := "ValidatingWebhookConfiguration" }}
{{- if and .Release.IsUpgrade (not (lookup "admissionregistration.k8s.io/v1" $kind "" $name)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  annotations:
    helm.sh/hook: pre-upgrade
{{- end }}

{{- /* A release that rendered these objects would delete them now. They stay in it once more, to be marked as kept. */}}
{{- range $filled }}
{{- $found := dig "metadata" "annotations" dict (lookup (index . 0) (index . 1) (index . 2) (index . 3)) }}
{{- if and (eq (get $found "meta.helm.sh/release-name") $.Release.Name) (not (hasKey $found "helm.sh/resource-policy")) }}
---
apiVersion: {{ index . 0 }}
kind: {{ index . 1 }}
metadata:
  name: {{ index . 3 | quote }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
{{- end }}
