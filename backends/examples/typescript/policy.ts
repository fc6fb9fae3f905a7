// Refuses to delete objects that are labelled as protected, and warns when the label is removed.

import type { AdmissionRequest, KubernetesObject, Verdict } from "./admission.ts";

const LABEL = "example.com/protected";

function isProtected(object?: KubernetesObject | null): boolean {
  return object?.metadata?.labels?.[LABEL] === "true";
}

export function review({ operation, kind, object, oldObject }: AdmissionRequest): Verdict {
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
