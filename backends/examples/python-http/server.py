"""Admits only images from one registry, and warns of those that are not pinned."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

REGISTRY = "registry.example.com/"


def images(pod: dict[str, Any] | None) -> set[str]:
    spec = (pod or {}).get("spec") or {}
    lists = ("containers", "initContainers", "ephemeralContainers")
    return {container.get("image", "") for key in lists for container in spec.get(key) or []}


def is_pinned(image: str) -> bool:
    return ":" in image.rpartition("/")[2] and not image.endswith(":latest")


def review(request: dict[str, Any]) -> dict[str, Any]:
    # Judging only what is new lets a Pod that predates the policy be relabelled and deleted.
    added = sorted(images(request.get("object")) - images(request.get("oldObject")))
    warnings = [f"{image} is not pinned to a version" for image in added if not is_pinned(image)]
    if foreign := [image for image in added if not image.startswith(REGISTRY)]:
        status = {"code": 403, "message": f"{', '.join(foreign)} must come from {REGISTRY}"}
        return {"allowed": False, "status": status, "warnings": warnings}
    return {"allowed": True, "warnings": warnings}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # Keeps connections open.
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        response = {"uid": request["uid"], **review(request)}
        body = json.dumps(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    address = (os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", "8001")))
    ThreadingHTTPServer.request_queue_size = 128  # The default of 5 drops bursts of connections.
    ThreadingHTTPServer(address, Handler).serve_forever()
