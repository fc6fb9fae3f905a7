# Ten kinds of rule that public libraries are full of. NUMBER makes each copy a policy of its own.
- variables: [&containers {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])"}]
  validations:
    - expression: variables.containers.all(c, c.image.startsWith('registry.example.com/') || c.image.startsWith('mirror-NUMBER.example.com/'))
      messageExpression: "'not from the registry: ' + variables.containers.map(c, c.image).join(', ')"
- variables: [*containers]
  validations:
    - expression: variables.containers.all(c, c.image.matches(':[0-9][^/]*$') && !c.image.endsWith(':latest-NUMBER'))
- variables: [*containers]
  validations:
    - expression: variables.containers.all(c, !c.?securityContext.?privileged.orValue(false) || c.name == 'agent-NUMBER')
- variables: [*containers, {name: allowed, expression: "['CHOWN', 'KILL', 'NET_BIND_SERVICE', 'SETGID', 'SETUID', 'OWN_NUMBER']"}]
  validations:
    - expression: variables.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(one, one in variables.allowed))
- variables: [*containers]
  validations:
    - expression: variables.containers.all(c, !has(c.resources.limits) || !('memory' in c.resources.limits) || quantity(c.resources.limits.memory).isLessThan(quantity('1NUMBERGi')))
- validations:
    - expression: has(object.metadata.labels) && size(object.metadata.labels) > 0 && !('forbidden-NUMBER' in object.metadata.labels)
- validations:
    - expression: "!object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false)"
    - expression: object.spec.?nodeName.orValue('') != 'node-NUMBER'
- validations:
    - expression: "!has(object.spec.volumes) || object.spec.volumes.all(v, !has(v.hostPath) || v.hostPath.path.startsWith('/data/NUMBER/'))"
- matchConditions: [{name: not-system, expression: "!request.userInfo.username.startsWith('system:node:NUMBER')"}]
  variables: [*containers]
  validations:
    - expression: variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
- variables: [*containers]
  validations:
    - expression: variables.containers.all(c, c.?env.orValue([]).all(e, !e.name.lowerAscii().contains('password-NUMBER')))
