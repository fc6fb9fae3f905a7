// Lets only the on-call group into running Pods, by exec, attach, port-forward or debug container.
package main

import (
	"fmt"
	"net/http"
	"slices"
)

const group = "on-call"

var waysIn = []string{"exec", "attach", "portforward", "ephemeralcontainers"}

func review(r request) (response, error) {
	switch {
	case !slices.Contains(waysIn, r.SubResource):
		return response{Allowed: true}, nil
	case slices.Contains(r.UserInfo.Groups, group):
		return response{Allowed: true, AuditAnnotations: map[string]string{"granted-to": group}}, nil
	default:
		message := fmt.Sprintf("%s must be in the group %s to enter Pod %s", r.UserInfo.Username, group, r.Name)
		return response{Status: &status{http.StatusForbidden, message}}, nil
	}
}
