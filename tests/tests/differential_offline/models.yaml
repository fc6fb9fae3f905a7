pod:
  base:
    containers: [{name: app, image: "app:1"}]
  variations:
    - - containers: [{name: app, image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: QUANTITY, memory: QUANTITY}}}]
      - containers: [{name: app, image: "registry:5000/app", resources: {requests: {cpu: QUANTITY}}}, {name: b, image: "app:latest"}]
      - containers: [{name: app, image: "Bad/Name", resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 1000m, memory: 1024Mi}}}]
      - containers: [{name: app, image: "app@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", resources: {requests: {cpu: 0}}}]
      - containers:
          - name: app
            image: "app:latest@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
            readinessProbe: {httpGet: {port: http}}
            livenessProbe: {grpc: {port: 90}, periodSeconds: 0}
            env:
              - {name: A, value: ""}
              - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
              - {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
    - - initContainers: [{name: first, image: first, resources: {limits: {cpu: "2", memory: 0.5Gi}}}]
      - initContainers:
          - {name: side, image: side, restartPolicy: Always, resources: {requests: {cpu: 0.25, memory: 100M}}}
          - {name: first, image: first, resources: {requests: {cpu: 1500m}}}
    - [{hostNetwork: true}, {hostNetwork: false}, {automountServiceAccountToken: false}, {serviceAccount: default}]
    - - volumes: [{name: a}, {name: b, configMap: {name: b}}, {name: c, emptyDir: {sizeLimit: QUANTITY}}]
      - volumes: [{name: a, hostPath: {path: /}}, {name: b, projected: {sources: [{serviceAccountToken: {path: t}}]}}]
    - - resources: {limits: {cpu: 64, memory: 1Ei}}
      - resources: {requests: {cpu: 64}}
      - resources: {}
      - priorityClassName: system-node-critical
      - tolerations: [{operator: Exists}]
      - schedulingGates: [{name: wait}]
    - - topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app, none]}]
      - affinity:
          podAntiAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [app]}}

definition:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {kind: Widget, plural: widgets}
    versions:
      - name: v1
        served: true
        storage: true
        subresources: {status: {}}
        schema:
          openAPIV3Schema:
            type: object
            properties:
              status: {type: object, properties: {ready: {type: boolean, default: false}}}
              spec:
                type: object
                default: {}
                properties:
                  size: {type: integer, default: 3}
                  note: {type: string}
                  maybe: {type: string, nullable: true, default: so}
                  parts: {type: array, items: {type: object, default: {}, properties: {colour: {type: string, default: red}}}}
                  byName: {type: object, additionalProperties: {type: object, properties: {weight: {type: integer, default: 1}}}}
                  free: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {fixed: {type: object, properties: {a: {type: string}}}}}
                  inner: {type: object, x-kubernetes-embedded-resource: true, properties: {data: {type: string}}}

models:
  - base: {apiVersion: v1, kind: Pod, spec: POD}
    variations:
      - [{metadata: {labels: {app: web}}}]
      - - metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/app: runtime/default}}
        - metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/app: localhost/own}}
  - base: {apiVersion: apps/v1, kind: Deployment, spec: &workload {selector: {matchLabels: {app: web}}, template: &template {metadata: {labels: {app: web}}, spec: POD}}}
    variations:
      - [{spec: {strategy: {type: Recreate}}}, {spec: {strategy: {rollingUpdate: {maxSurge: 0}}}}, {spec: {replicas: 0}}]
  - base: {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}
  - base: {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
    variations:
      - [{spec: {updateStrategy: {type: OnDelete}}}, {spec: {updateStrategy: {type: RollingUpdate}}}]
  - base: {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
    variations:
      - [{spec: {updateStrategy: {type: OnDelete}}}, {spec: {updateStrategy: {type: RollingUpdate}}}]
      - - spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: QUANTITY}}}}]}
  - base: {apiVersion: v1, kind: ReplicationController, spec: {template: *template}}
    variations:
      - [{metadata: {labels: {own: x}}}, {spec: {selector: {app: web}}}]
  - base: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: POD}}}
    variations:
      - - spec: {template: {metadata: {labels: {app: web}}}}
        - spec: {template: {metadata: {labels: {app: web}}}, manualSelector: true, selector: {matchLabels: {app: web}}}
      - [{metadata: {labels: {own: x}}}, {metadata: {labels: {app: web}}}]
      - - spec: {parallelism: 2}
        - spec: {completions: 2, completionMode: Indexed, backoffLimitPerIndex: 1}
        - spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}}
  - base: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@yearly", jobTemplate: {spec: {template: *template}}}}
  - base: {apiVersion: v1, kind: Service, spec: {selector: {app: web}, ports: [{port: 80}]}}
    variations:
      - - spec: {type: NodePort}
        - spec: {type: LoadBalancer}
        - spec: {type: LoadBalancer, externalTrafficPolicy: Local, allocateLoadBalancerNodePorts: false}
        - spec: {type: ExternalName, externalName: example.com}
        - spec: {clusterIP: None}
        - spec: {clusterIP: None, selector: null}
        - spec: {externalIPs: [192.0.2.9]}
      - [{spec: {sessionAffinity: ClientIP}}, {spec: {sessionAffinityConfig: {}}}, {spec: {ipFamilyPolicy: PreferDualStack}}]
      - [{spec: {ports: [{name: a, port: 80, targetPort: web}, {name: b, port: 53, protocol: UDP, targetPort: 0}]}}]
  - base: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: &backend {service: {name: web, port: {number: 80}}}}}
    variations:
      - [{spec: {rules: [{host: example.com, http: {paths: [{path: /, pathType: Prefix, backend: *backend}]}}], tls: [{}]}}]
  - base: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}
    variations:
      - [{spec: {egress: [{ports: [{port: 53}]}]}}]
      - [{spec: {ingress: [{}]}}, {spec: {ingress: [{from: [{podSelector: {}}]}]}}, {spec: {policyTypes: [Egress]}}]
  - base: {apiVersion: v1, kind: PersistentVolumeClaim, spec: *claim}
    variations:
      - - spec: {dataSource: {kind: PersistentVolumeClaim, name: other}}
        - spec: {dataSource: {apiGroup: example.com, kind: Other, name: other}}
        - spec: {dataSourceRef: {apiGroup: example.com, kind: Other, name: other}}
        - spec: {storageClassName: ""}
  - base: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: &scaled {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3}}
    variations:
      - [{spec: {behavior: {}}}, {spec: {behavior: {scaleDown: {stabilizationWindowSeconds: 60}, scaleUp: {selectPolicy: Min}}}}]
      - [{spec: {metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: QUANTITY}}}]}}]
  - base: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: *scaled}
    variations:
      - [{spec: {targetCPUUtilizationPercentage: 50}}]
  - base: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {selector: {}}}
    variations:
      - [{spec: {minAvailable: 0}}, {spec: {maxUnavailable: 10%}}]
  - base: {apiVersion: v1, kind: Secret}
    variations:
      - [{data: {a: YQ==, b: ""}}]
      - [{stringData: {a: other, c: ""}}]
  - base: {apiVersion: v1, kind: ConfigMap, data: {a: b}}
  - base: {apiVersion: v1, kind: ServiceAccount}
  - base: {apiVersion: v1, kind: LimitRange, spec: {limits: []}}
    variations:
      - [{spec: {limits: [{type: Container, max: {example.com/x: 9}, min: {example.com/x: 1}}]}}]
  - base: {apiVersion: v1, kind: Namespace}
    variations:
      - [{metadata: {labels: {env: dev}}}, {spec: {finalizers: [example.com/own]}}]
  - base: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
    variations: &rules
      - [{rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}, {rules: []}]
  - base: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
    variations: *rules
  - base: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: view}}
    variations: &subjects
      - [{subjects: [{kind: User, name: a}, {kind: Group, name: b}, {kind: ServiceAccount, name: c, namespace: d}]}]
  - base: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}}
    variations: *subjects
  - base: {apiVersion: example.com/v1, kind: Widget}
    variations:
      - [{spec: {size: 0, note: ""}}, {spec: {parts: [{}, {colour: blue}]}}, {spec: {byName: {a: {}}}}, {status: {}}]
      - - spec: {free: {any: [{thing: null}], fixed: {a: b}}}
        - spec: {inner: {apiVersion: v1, kind: Own, metadata: {name: a}, data: x}}
        - {unknown: 1, spec: {unknown: 1, free: {fixed: {unknown: 1}}, parts: [null, {unknown: 1, colour: null}]}}
