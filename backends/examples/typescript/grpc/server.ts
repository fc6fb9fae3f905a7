// Serves the policy over gRPC.

import { Server, ServerCredentials } from "@grpc/grpc-js";
import type { handleUnaryCall, ServiceDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { AdmissionRequest, KubernetesObject } from "./admission.ts";
import { review } from "./policy.ts";

type Objects = "object" | "oldObject";
type ReviewRequest = Omit<AdmissionRequest, Objects> & Record<Objects, Buffer>;

// An absent object arrives as no bytes at all.
function parse(json: Buffer): KubernetesObject | null {
  return JSON.parse(json.toString() || "null") as KubernetesObject | null;
}

const handle: handleUnaryCall<ReviewRequest, object> = ({ request }, reply) => {
  const objects = { object: parse(request.object), oldObject: parse(request.oldObject) };
  const { status, patch, ...verdict } = review({ ...request, ...objects });
  reply(null, { ...verdict, ...status, patch: patch && Buffer.from(JSON.stringify(patch)) });
};

const proto = loadSync(`${import.meta.dirname}/backend.proto`, { defaults: true });
const service = proto["admission.gateway.v1.AdmissionBackend"] as ServiceDefinition;
// A review holds two objects, which can pass gRPC's default limit of 4 MiB.
const server = new Server({ "grpc.max_receive_message_length": 32 * 1024 * 1024 });
server.addService(service, { Review: handle });
const address = `${process.env.HOST ?? "127.0.0.1"}:${process.env.PORT ?? 8080}`;
server.bindAsync(address, ServerCredentials.createInsecure(), (error) => {
  if (error) {
    throw error;
  }
});
