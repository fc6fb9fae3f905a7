package main

import (
	"cmp"
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

// The request of an AdmissionReview. Add the fields that the policy reads.
type request struct {
	UID         string `json:"uid"`
	Operation   string `json:"operation"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	SubResource string `json:"subResource"`
	Kind        struct {
		Kind string `json:"kind"`
	} `json:"kind"`
	UserInfo struct {
		Username string   `json:"username"`
		Groups   []string `json:"groups"`
	} `json:"userInfo"`
	Object    json.RawMessage `json:"object"`
	OldObject json.RawMessage `json:"oldObject"`
}

type status struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type response struct {
	UID              string            `json:"uid"`
	Allowed          bool              `json:"allowed"`
	Status           *status           `json:"status,omitempty"`
	Warnings         []string          `json:"warnings,omitempty"`
	AuditAnnotations map[string]string `json:"auditAnnotations,omitempty"`
	// A JSON Patch, which only a backend with `mutating: true` may return.
	Patch     []byte `json:"patch,omitempty"`
	PatchType string `json:"patchType,omitempty"`
}

func handle(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Request request `json:"request"`
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	verdict, err := review(body.Request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	verdict.UID = body.Request.UID
	if verdict.Patch != nil {
		verdict.PatchType = "JSONPatch"
	}
	w.Header().Set("Content-Type", "application/json")
	reply := map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": verdict}
	if err := json.NewEncoder(w).Encode(reply); err != nil {
		log.Print(err)
	}
}

func main() {
	server := http.Server{
		Addr:              net.JoinHostPort(cmp.Or(os.Getenv("HOST"), "127.0.0.1"), cmp.Or(os.Getenv("PORT"), "8080")),
		Handler:           http.HandlerFunc(handle),
		ReadHeaderTimeout: 10 * time.Second,
	}
	log.Fatal(server.ListenAndServe())
}
