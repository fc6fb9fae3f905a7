// Admits only images from one registry, and warns of those that are not pinned.
package main

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
)

const registry = "registry.example.com/"

type container struct{ Image string }

func images(object json.RawMessage) ([]string, error) {
	var pod struct {
		Spec struct{ Containers, InitContainers, EphemeralContainers []container }
	}
	if len(object) == 0 {
		return nil, nil
	}
	err := json.Unmarshal(object, &pod)
	var found []string
	for _, one := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.EphemeralContainers) {
		found = append(found, one.Image)
	}
	slices.Sort(found)
	return slices.Compact(found), err
}

func review(r request) (response, error) {
	wanted, err := images(r.Object)
	if err != nil {
		return response{}, err
	}
	before, err := images(r.OldObject)
	verdict := response{Allowed: true}
	var foreign []string
	for _, image := range wanted {
		// Judging only what is new lets a Pod that predates the policy be relabelled and deleted.
		if slices.Contains(before, image) {
			continue
		}
		if !strings.Contains(path.Base(image), ":") || strings.HasSuffix(image, ":latest") {
			verdict.Warnings = append(verdict.Warnings, image+" is not pinned to a version")
		}
		if !strings.HasPrefix(image, registry) {
			foreign = append(foreign, image)
		}
	}
	if foreign != nil {
		verdict.Allowed = false
		verdict.Status = &status{http.StatusForbidden, strings.Join(foreign, ", ") + " must come from " + registry}
	}
	return verdict, err
}
