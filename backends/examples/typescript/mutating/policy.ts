// Gives each new Pod the runtime's default seccomp profile, unless it has chosen one.

import type { AdmissionRequest, Verdict } from "./admission.ts";

const PROFILE = { type: "RuntimeDefault" };

interface PodSpec {
  securityContext?: { seccompProfile?: object };
}

function add(path: string, value: object): Verdict {
  return { allowed: true, patch: [{ op: "add", path, value }] };
}

export function review({ operation, kind, object }: AdmissionRequest): Verdict {
  // The field can't change once the Pod exists.
  if (operation !== "CREATE" || kind.kind !== "Pod") {
    return { allowed: true };
  }
  const context = (object?.spec as PodSpec).securityContext;
  // `add` needs its parent to exist, and replaces whatever is at its path.
  if (!context) {
    return add("/spec/securityContext", { seccompProfile: PROFILE });
  }
  if (!context.seccompProfile) {
    return add("/spec/securityContext/seccompProfile", PROFILE);
  }
  return { allowed: true };
}
