// Gives each new Pod the runtime's default seccomp profile, unless it has chosen one.
package main

import "encoding/json"

var profile = map[string]string{"type": "RuntimeDefault"}

func review(r request) (response, error) {
	// The field can't change once the Pod exists.
	if r.Operation != "CREATE" || r.Kind.Kind != "Pod" {
		return response{Allowed: true}, nil
	}
	var pod struct {
		Spec struct {
			SecurityContext map[string]any `json:"securityContext"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(r.Object, &pod); err != nil {
		return response{}, err
	}
	// `add` needs its parent to exist, and replaces whatever is at its path.
	switch context := pod.Spec.SecurityContext; {
	case context == nil:
		return add("/spec/securityContext", map[string]any{"seccompProfile": profile})
	case context["seccompProfile"] == nil:
		return add("/spec/securityContext/seccompProfile", profile)
	default:
		return response{Allowed: true}, nil
	}
}

func add(path string, value any) (response, error) {
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": path, "value": value}})
	return response{Allowed: true, Patch: patch}, err
}
