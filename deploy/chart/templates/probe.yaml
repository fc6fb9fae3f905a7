{{- /* RBAC can't tell a dry run from a write, so the probe's rights always come with a guard. */ -}}
{{- $events := .Values.config.events }}
{{- if and ($events).enabled (($events).probe).rules }}
{{- $barred := list "*" "rbac.authorization.k8s.io" "admissionregistration.k8s.io" "authentication.k8s.io" "authorization.k8s.io" "events.k8s.io" "coordination.k8s.io" }}
{{- $granted := list }}
{{- $guarded := list }}
{{- range $index, $rule := $events.probe.rules }}
  {{- $place := printf "config.events.probe.rules[%d]" $index }}
  {{- if not (and .apiGroups .resources .operations) }}
    {{- fail (printf "%s: needs apiGroups, resources and operations" $place) }}
  {{- end }}
  {{- range .apiGroups }}
    {{- if has . $barred }}
      {{- fail (printf "%s: the probe may not reach the group %q" $place .) }}
    {{- end }}
  {{- end }}
  {{- range .resources }}
    {{- if or (contains "/" .) (and (has "" $rule.apiGroups) (has . (list "*" "secrets" "events"))) }}
      {{- fail (printf "%s: the probe may not reach %q" $place .) }}
    {{- end }}
  {{- end }}
  {{- $verbs := list }}
  {{- range .operations }}
    {{- $needed := get (dict "CREATE" (list "create") "UPDATE" (list "patch") "*" (list "create" "patch")) . }}
    {{- if not $needed }}
      {{- fail (printf "%s: the probe can't repeat %s" $place .) }}
    {{- end }}
    {{- $verbs = concat $verbs $needed | uniq }}
  {{- end }}
  {{- $granted = append $granted (dict "apiGroups" .apiGroups "resources" .resources "verbs" $verbs) }}
  {{- /* "*" covers subresources in RBAC, but not in admission. */}}
  {{- $resources := ternary (list "*/*") .resources (has "*" .resources) }}
  {{- $guarded = append $guarded (dict "apiGroups" .apiGroups "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE") "resources" $resources) }}
{{- end }}
{{- $name := printf "%s-probe" (include "gateway.name" .) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "gateway.labels" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- toYaml $guarded | nindent 6 }}
  matchConditions:
    - name: is-the-gateway
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "gateway.name" . }}'
    - name: is-not-its-own-copy
      expression: >-
        !(request.resource.resource == 'configmaps' && request.resource.group == '' && has(request.name)
        && request.name == '{{ include "gateway.lastGood" . }}' && request.namespace == '{{ .Release.Namespace }}')
  validations:
    - expression: has(request.dryRun) && request.dryRun
      reason: Forbidden
      message: admission-gateway may only make dry runs of this resource
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  {{- include "gateway.labels" . | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- include "gateway.grant" (dict "root" . "suffix" "probe" "rules" $granted) }}
{{- end }}
