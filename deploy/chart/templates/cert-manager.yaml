{{- if eq .Values.tls.source "cert-manager" }}
{{- $name := include "gateway.name" . }}
{{- if not .Values.tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gateway.labels" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gateway.labels" . | nindent 2 }}
spec:
  isCA: true
  commonName: admission-gateway CA
  secretName: {{ $name }}-ca
  duration: 43800h0m0s
  # With the same key, a renewed CA still vouches for the certificates in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "gateway.metadata" . | nindent 2 }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ include "gateway.mountedSecret" . | quote }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- toYaml (.Values.tls.issuerRef | default (dict "name" $name)) | nindent 4 }}
{{- end }}
