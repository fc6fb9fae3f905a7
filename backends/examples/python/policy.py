"""Admits only images from one registry, and warns of those that are not pinned."""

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
