# Keeps Pods apart from their node: no privileged containers, host namespaces or host paths.
package system

# OPA answers `POST /` with this document.
main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid}, verdict),
}

default verdict := {"allowed": true}

verdict := {"allowed": false, "status": {"code": 403, "message": concat(", ", added)}} if count(added) > 0

# Judging only what is new lets a Pod that predates the policy be relabelled and deleted.
added := problems(spec("object")) - problems(spec("oldObject"))

# A null or missing object must give a value: an undefined one would fall through to the default.
spec(side) := object.get(input.request, [side, "spec"], {})

problems(pod) := union({privileged(pod), host_namespaces(pod), host_paths(pod)})

privileged(pod) := {sprintf("container %s is privileged", [container.name]) |
	some list in ["containers", "initContainers", "ephemeralContainers"]
	some container in pod[list]
	container.securityContext.privileged
}

host_namespaces(pod) := {sprintf("%s is set", [field]) |
	some field in ["hostNetwork", "hostPID", "hostIPC"]
	pod[field]
}

host_paths(pod) := {sprintf("volume %s is a host path", [volume.name]) |
	some volume in pod.volumes
	is_object(volume.hostPath)
}
