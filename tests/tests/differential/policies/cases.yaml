# Each case is the `spec` of a policy and of its binding, with the rule for ConfigMaps unless it has its own.
# `enforcedOnly` marks what the API server denies even under Warn, where the gateway never does.
- policy:
    validations:
      - {expression: "object == null || !has(object.data)", message: " has data "}
      - {expression: " request.name != 'b' ", reason: Forbidden}
      - {expression: "request.operation != 'DELETE'", reason: Invalid, messageExpression: "'keep ' + oldObject.metadata.name"}
- policy:
    validations: [{expression: "int(object.data.size) < 5", reason: RequestEntityTooLarge, message: plain, messageExpression: "string(object.data.absent)"}]
- policy:
    variables:
      - {name: size, expression: "int(object.data.size)"}
      - {name: unread, expression: "object.data.absent"}
      - {name: twice, expression: "variables.size * 2"}
    validations:
      - {expression: "object == null || !has(object.data) || variables.twice < 10", messageExpression: "'twice is ' + string(variables.twice)"}
      - {expression: "request.name != 'a' || has(variables.size)"}
      - {expression: "request.name != 'c' || variables.?twice.orValue(0) == 7", message: not seven}
- policy:
    matchConditions:
      - {name: small, expression: "object.data.size == '1'"}
      - {name: not-dev, expression: "request.namespace != 'dev'"}
- policy:
    validations:
      - expression: "namespaceObject.metadata.labels.env == 'dev'"
        messageExpression: "namespaceObject.metadata.name + ' is ' + namespaceObject.metadata.labels.env"
- policy:
    validations:
      - expression: "false"
        messageExpression: >-
          namespaceObject.metadata.?annotations.owner.orValue('nobody') + ' ' + namespaceObject.status.phase
          + ' ' + namespaceObject.spec.finalizers[0] + ' ' + string(has(namespaceObject.metadata.creationTimestamp))
- policy:
    matchConstraints:
      resourceRules: [&everything {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
    validations: [{expression: "namespaceObject != null", message: no namespace}]
- policy:
    validations: []
    auditAnnotations: [{key: size, valueExpression: "string(object.data.size)"}]
  enforcedOnly: true

# Parameters.
- policy: &limited
    paramKind: {apiVersion: v1, kind: ConfigMap}
    validations:
      - expression: "object == null || !has(object.data) || int(object.data.size) <= int(params.data.max)"
        messageExpression: "params.kind + ' ' + params.metadata.name + ' allows ' + params.data.max"
  binding: {paramRef: {name: tight, namespace: prod, parameterNotFoundAction: Deny}}
- policy: *limited
  binding: {paramRef: {selector: {matchLabels: {limit: "yes"}}, namespace: prod, parameterNotFoundAction: Deny}}
- policy: *limited
  binding: {paramRef: {name: tight, parameterNotFoundAction: Allow}}
- policy: *limited
  binding: {paramRef: {selector: {matchExpressions: [{key: limit, operator: Exists}]}, parameterNotFoundAction: Deny}}
  enforcedOnly: true
- policy: *limited
  binding: {paramRef: {name: absent, namespace: prod, parameterNotFoundAction: Allow}}
- policy:
    <<: *limited
    matchConditions: [{name: never, expression: "false"}]
  binding: {paramRef: {name: absent, namespace: prod, parameterNotFoundAction: Deny}}
  enforcedOnly: true
- policy:
    <<: *limited
    matchConstraints: {resourceRules: [*everything]}
  binding: {paramRef: {name: tight, parameterNotFoundAction: Allow}}
  enforcedOnly: true
- policy:
    <<: *limited
    matchConditions: [{name: loose-only, expression: "params.metadata.name != 'tight'"}]
  binding: {paramRef: {selector: {matchLabels: {limit: "yes"}}, namespace: prod, parameterNotFoundAction: Deny}}
- policy:
    paramKind: {apiVersion: v1, kind: ConfigMap}
    validations: [{expression: "params != null", message: no parameters}]
- policy: {}
  binding: {paramRef: {name: absent, parameterNotFoundAction: Deny}}
- policy:
    paramKind: {apiVersion: example.com/v1, kind: Limit}
    validations: [{expression: "false", messageExpression: "string(params.spec.max) + ' ' + params.spec.unit"}]
  binding: {paramRef: {selector: {}, parameterNotFoundAction: Deny}}

# Matching, beyond what the random cases reach.
- policy:
    matchConstraints: {objectSelector: {matchLabels: {tier: web}}}
  binding:
    matchResources: {objectSelector: {matchLabels: {tier: db}}}
- policy:
    matchConstraints: {namespaceSelector: {matchLabels: {env: prod}}}
  binding:
    matchResources: {namespaceSelector: {matchLabels: {env: dev}}}
- policy:
    matchConstraints:
      resourceRules: [&scalers {apiGroups: [autoscaling], apiVersions: [v1], operations: [CREATE], resources: [horizontalpodautoscalers]}]
    validations: &version [{expression: "false", messageExpression: "string(object.apiVersion)"}]
- policy:
    matchConstraints: {resourceRules: [{<<: *scalers, apiVersions: [v2]}], matchPolicy: Exact}
    validations: *version
- policy:
    matchConstraints: {resourceRules: [{<<: *scalers, apiVersions: [v2]}]}
    validations: *version
  binding:
    matchResources: {resourceRules: [*scalers]}
- policy:
    matchConstraints: {resourceRules: [*everything], excludeResourceRules: [*scalers]}
- policy:
    matchConstraints: {resourceRules: [*everything], excludeResourceRules: [*scalers], matchPolicy: Exact}
- policy:
    matchConstraints:
      resourceRules: [{apiGroups: ["", core], apiVersions: [v1], operations: [CREATE], resources: [Pod, configmaps, clusterroles]}]
