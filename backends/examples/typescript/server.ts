// Serves the policy over HTTP.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import type { AdmissionRequest } from "./admission.ts";
import { review } from "./policy.ts";

function respond(request: AdmissionRequest): object {
  const { patch, ...verdict } = review(request);
  const patched = patch && {
    patchType: "JSONPatch",
    patch: Buffer.from(JSON.stringify(patch)).toString("base64"),
  };
  return { uid: request.uid, ...verdict, ...patched };
}

const server = createServer((incoming, outgoing) => {
  json(incoming)
    .then((body) => {
      const response = respond((body as { request: AdmissionRequest }).request);
      const reply = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response };
      outgoing.setHeader("Content-Type", "application/json").end(JSON.stringify(reply));
    })
    .catch((error: unknown) => outgoing.writeHead(400).end(String(error)));
});
// Node's default closes idle connections after 5 s, which can race with the next call.
server.keepAliveTimeout = 0;
server.listen(Number(process.env.PORT ?? 8080), process.env.HOST ?? "127.0.0.1");
