# For `review`: a workload that breaks the baseline Pod Security Standard.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: logging}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: agent, image: "registry.example.com/agent:1.0"}]
      volumes: [{name: logs, hostPath: {path: /var/log}}]
