"""Caps the replicas of a workload, whether they are set in its spec or by `kubectl scale`."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import grpc
from backend_pb2 import ReviewRequest, ReviewResponse
from backend_pb2_grpc import AdmissionBackendServicer, add_AdmissionBackendServicer_to_server

MAX_REPLICAS = 20


def replicas(document: bytes) -> int:
    # An absent object arrives as no bytes at all.
    spec = json.loads(document or b"{}").get("spec") or {}
    return int(spec.get("replicas") or 0)


class Policy(AdmissionBackendServicer):
    def Review(self, request: ReviewRequest, context: grpc.ServicerContext) -> ReviewResponse:
        wanted, before = replicas(request.object), replicas(request.old_object)
        if wanted <= MAX_REPLICAS:
            return ReviewResponse(allowed=True)
        problem = f"{wanted} replicas are more than the limit of {MAX_REPLICAS}"
        # A workload that is already over the limit may still be edited and scaled down.
        if wanted <= before:
            return ReviewResponse(allowed=True, warnings=[problem])
        return ReviewResponse(allowed=False, code=403, message=problem)


if __name__ == "__main__":
    # A review holds two objects, which can pass gRPC's default limit of 4 MiB.
    options = [("grpc.max_receive_message_length", 32 * 1024 * 1024)]
    server = grpc.server(ThreadPoolExecutor(), options=options)
    add_AdmissionBackendServicer_to_server(Policy(), server)
    host, port = os.environ.get("HOST", "127.0.0.1"), os.environ.get("PORT", "8002")
    server.add_insecure_port(f"{host}:{port}")
    server.start()
    server.wait_for_termination()
