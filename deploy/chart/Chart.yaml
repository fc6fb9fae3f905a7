apiVersion: v2
name: admission-gateway
description: One Kubernetes admission webhook that fans out to HTTP and gRPC backends.
type: application
version: 0.2.0
appVersion: 0.2.0
# For matchConditions and ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
