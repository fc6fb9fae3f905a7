package system

review := json.marshal(input)

# The review is encoded once for all backends.
verdicts := [reply.body.response.allowed |
	some url in data.urls
	reply := http.send({
		"method": "POST",
		"url": url,
		"headers": {"content-type": "application/json"},
		"raw_body": review,
	})
]

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": count([true | some allowed in verdicts; allowed]) == count(data.urls),
	},
}
