// Lets only the on-call group into running Pods, by exec, attach, port-forward or debug container.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"time"
)

const group = "on-call"

var waysIn = []string{"exec", "attach", "portforward", "ephemeralcontainers"}

// Only the fields that the policy reads.
type request struct {
	UID         string `json:"uid"`
	Name        string `json:"name"`
	SubResource string `json:"subResource"`
	UserInfo    struct {
		Username string   `json:"username"`
		Groups   []string `json:"groups"`
	} `json:"userInfo"`
}

type status struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type response struct {
	UID              string            `json:"uid"`
	Allowed          bool              `json:"allowed"`
	Status           *status           `json:"status,omitempty"`
	AuditAnnotations map[string]string `json:"auditAnnotations,omitempty"`
}

func review(r request) response {
	switch {
	case !slices.Contains(waysIn, r.SubResource):
		return response{UID: r.UID, Allowed: true}
	case slices.Contains(r.UserInfo.Groups, group):
		return response{UID: r.UID, Allowed: true, AuditAnnotations: map[string]string{"granted-to": group}}
	default:
		message := fmt.Sprintf("%s must be in the group %s to enter Pod %s", r.UserInfo.Username, group, r.Name)
		return response{UID: r.UID, Status: &status{http.StatusForbidden, message}}
	}
}

func handle(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Request request `json:"request"`
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	reply := map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": review(body.Request)}
	if err := json.NewEncoder(w).Encode(reply); err != nil {
		log.Print(err)
	}
}

func main() {
	server := http.Server{
		Addr:              net.JoinHostPort(cmp.Or(os.Getenv("HOST"), "127.0.0.1"), cmp.Or(os.Getenv("PORT"), "8004")),
		Handler:           http.HandlerFunc(handle),
		ReadHeaderTimeout: 10 * time.Second,
	}
	log.Fatal(server.ListenAndServe())
}
