// Admits only images from one registry, and warns of those that are not pinned.

import type { AdmissionRequest, KubernetesObject, Verdict } from "./admission.ts";

const REGISTRY = "registry.example.com/";
const LISTS = ["containers", "initContainers", "ephemeralContainers"];

function images(pod?: KubernetesObject | null): string[] {
  const spec = (pod?.spec ?? {}) as Record<string, { image?: string }[] | undefined>;
  return [...new Set(LISTS.flatMap((key) => spec[key] ?? []).map(({ image }) => image ?? ""))].sort();
}

function isPinned(image: string): boolean {
  return image.lastIndexOf(":") > image.lastIndexOf("/") && !image.endsWith(":latest");
}

export function review({ object, oldObject }: AdmissionRequest): Verdict {
  // Judging only what is new lets a Pod that predates the policy be relabelled and deleted.
  const before = images(oldObject);
  const added = images(object).filter((image) => !before.includes(image));
  const warnings = added.filter((image) => !isPinned(image)).map((image) => `${image} is not pinned to a version`);
  const foreign = added.filter((image) => !image.startsWith(REGISTRY));
  if (foreign.length > 0) {
    const message = `${foreign.join(", ")} must come from ${REGISTRY}`;
    return { allowed: false, status: { code: 403, message }, warnings };
  }
  return { allowed: true, warnings };
}
