// Refuses to delete objects that are labelled as protected, and warns when the label is removed.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const LABEL = "example.com/protected";

interface KubernetesObject {
  metadata?: { name?: string; labels?: Record<string, string> | null };
}

interface AdmissionRequest {
  uid: string;
  operation: "CREATE" | "UPDATE" | "DELETE" | "CONNECT";
  kind: { kind: string };
  object?: KubernetesObject | null;
  oldObject?: KubernetesObject | null;
}

interface Verdict {
  allowed: boolean;
  status?: { code: number; message: string };
  warnings?: string[];
}

function isProtected(object?: KubernetesObject | null): boolean {
  return object?.metadata?.labels?.[LABEL] === "true";
}

function review({ operation, kind, object, oldObject }: AdmissionRequest): Verdict {
  if (!isProtected(oldObject) || isProtected(object)) {
    return { allowed: true };
  }
  // When a whole collection is deleted, the name is only in the old object.
  const name = `${kind.kind}/${oldObject?.metadata?.name}`;
  if (operation === "DELETE") {
    const message = `${name} is protected; remove the label ${LABEL} first`;
    return { allowed: false, status: { code: 403, message } };
  }
  return { allowed: true, warnings: [`${name} is no longer protected from deletion`] };
}

const server = createServer((incoming, outgoing) => {
  json(incoming)
    .then((body) => {
      const { request } = body as { request: AdmissionRequest };
      const response = { uid: request.uid, ...review(request) };
      const reply = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response };
      outgoing.setHeader("Content-Type", "application/json").end(JSON.stringify(reply));
    })
    .catch((error: unknown) => outgoing.writeHead(400).end(String(error)));
});
// Node's default closes idle connections after 5 s, which can race with the next call.
server.keepAliveTimeout = 0;
server.listen(Number(process.env.PORT ?? 8003), process.env.HOST ?? "127.0.0.1");
