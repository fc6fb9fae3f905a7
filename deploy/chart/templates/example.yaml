{{- if .Values.exampleBackend }}
{{- $name := printf "%s-example" (include "gateway.name" . | trunc 55 | trimSuffix "-") }}
{{- $labels := dict "app.kubernetes.io/name" "admission-gateway-example" "app.kubernetes.io/instance" .Release.Name | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      automountServiceAccountToken: false
      {{- include "gateway.pod" . | nindent 6 }}
      containers:
        - name: policies
          {{- include "gateway.container" . | nindent 10 }}
          args: [example-backend, "--listen=:8080"]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
          # It serves on while the Service stops sending here.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ports:
    - {name: http, port: 80, targetPort: 8080}
{{- end }}
