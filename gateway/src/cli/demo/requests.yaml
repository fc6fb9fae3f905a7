# What else happens in a cluster: a stuck Deployment, one under an exception, and a dry run.
request:
  userInfo: {username: "system:serviceaccount:kube-system:replicaset-controller"}
  object:
    apiVersion: v1
    kind: Pod
    metadata:
      name: search-6b7f9d
      namespace: shop
      labels: {team: storefront, pod-template-hash: 6b7f9d}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: search-6b7f9d, controller: true}]
    spec:
      containers: [{name: search, image: "opensearch:latest", resources: {limits: {memory: 1Gi}}}]
---
request:
  userInfo: {username: "system:serviceaccount:kube-system:replicaset-controller"}
  object:
    apiVersion: v1
    kind: Pod
    metadata:
      name: ledger-58c4d7
      namespace: billing
      labels: {team: payments, pod-template-hash: 58c4d7}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: ledger-58c4d7, controller: true}]
    spec:
      containers: [{name: ledger, image: ledger}]
---
request:
  userInfo: {username: ci}
  dryRun: true
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: preview, namespace: shop, labels: {team: storefront}}
    spec:
      containers: [{name: preview, image: "nginx:1.29"}]
