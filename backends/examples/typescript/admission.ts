// What a policy is asked, and what it answers. Add the fields that yours reads.

export interface KubernetesObject {
  metadata?: { name?: string; labels?: Record<string, string> | null };
  spec?: unknown;
}

export interface AdmissionRequest {
  uid: string;
  operation: "CREATE" | "UPDATE" | "DELETE" | "CONNECT";
  kind: { kind: string };
  object?: KubernetesObject | null;
  oldObject?: KubernetesObject | null;
}

export interface Verdict {
  allowed: boolean;
  status?: { code: number; message: string };
  warnings?: string[];
  auditAnnotations?: Record<string, string>;
  /** A JSON Patch, which only a backend with `mutating: true` may return. */
  patch?: { op: "add" | "remove" | "replace"; path: string; value?: unknown }[];
}
