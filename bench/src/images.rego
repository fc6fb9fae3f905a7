package system

default allowed := false

allowed if {
	every container in input.request.object.spec.containers {
		not startswith(container.image, "forbidden.example.com")
	}
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": allowed},
}
