"""Serves the policy over gRPC."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from backend_pb2 import ReviewRequest, ReviewResponse
from backend_pb2_grpc import AdmissionBackendServicer, add_AdmissionBackendServicer_to_server
from google.protobuf.json_format import MessageToDict
from policy import review


def admission_request(message: ReviewRequest) -> dict[str, Any]:
    """The message as the `request` of an AdmissionReview."""
    request = MessageToDict(message, always_print_fields_with_no_presence=True)
    # An absent object arrives as no bytes at all.
    request["object"] = json.loads(message.object or b"null")
    request["oldObject"] = json.loads(message.old_object or b"null")
    request["options"] = json.loads(message.options or b"null")
    return request


class Backend(AdmissionBackendServicer):
    def Review(self, request: ReviewRequest, context: grpc.ServicerContext) -> ReviewResponse:
        verdict = review(admission_request(request))
        return ReviewResponse(
            allowed=verdict["allowed"],
            warnings=verdict.get("warnings"),
            audit_annotations=verdict.get("auditAnnotations"),
            patch=json.dumps(verdict["patch"]).encode() if verdict.get("patch") else None,
            **verdict.get("status", {}),
        )


if __name__ == "__main__":
    # A review holds two objects, which can pass gRPC's default limit of 4 MiB.
    options = [("grpc.max_receive_message_length", 32 * 1024 * 1024)]
    server = grpc.server(ThreadPoolExecutor(), options=options)
    add_AdmissionBackendServicer_to_server(Backend(), server)
    host, port = os.environ.get("HOST", "127.0.0.1"), os.environ.get("PORT", "8080")
    server.add_insecure_port(f"{host}:{port}")
    server.start()
    server.wait_for_termination()
