apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels: {team: storefront}
spec:
  containers:
    - name: web
      image: nginx:1.29
      resources: {limits: {memory: 128Mi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: billing
spec:
  automountServiceAccountToken: true
  containers:
    - name: report
      image: nginx:1.29
---
apiVersion: v1
kind: Pod
metadata:
  name: debug
  namespace: shop
  labels: {team: storefront}
spec:
  automountServiceAccountToken: false
  containers:
    - name: shell
      image: busybox:latest
      securityContext: {privileged: true}
      resources: {limits: {memory: 64Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: shop
spec:
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart, team: storefront}
    spec:
      containers:
        - name: cart
          image: redis
          resources: {limits: {memory: 64Mi}}
