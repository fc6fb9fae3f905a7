---
{apiVersion: v1, kind: Namespace, metadata: {name: prod, labels: {env: prod}, annotations: {owner: shop}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: dev, labels: {env: dev}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: bare}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tight, namespace: prod, labels: {limit: "yes"}}, data: {max: "0"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: loose, namespace: prod, labels: {limit: "yes"}}, data: {max: "5"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tight, namespace: dev, labels: {limit: "no"}}, data: {max: "3"}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: limits.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: limits, kind: Limit}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {max: {type: integer}, unit: {type: string, default: items}}}
