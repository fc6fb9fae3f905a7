# Flux admits events only from its own namespace. Apply this if you set events.flux.notificationUrl.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-admission-gateway
  namespace: flux-system
spec:
  podSelector:
    matchLabels: {app: notification-controller}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: admission-gateway}
      ports:
        - {protocol: TCP, port: 9090}
