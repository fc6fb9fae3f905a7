"""Gives each new Pod the runtime's default seccomp profile, unless it has chosen one."""

from typing import Any

PROFILE = {"type": "RuntimeDefault"}


def changes(request: dict[str, Any]) -> list[dict[str, Any]]:
    # The field can't change once the Pod exists.
    if request["operation"] != "CREATE" or request["kind"]["kind"] != "Pod":
        return []
    context = request["object"]["spec"].get("securityContext")
    # `add` needs its parent to exist, and replaces whatever is at its path.
    if context is None:
        value = {"seccompProfile": PROFILE}
        return [{"op": "add", "path": "/spec/securityContext", "value": value}]
    if context.get("seccompProfile") is None:
        return [{"op": "add", "path": "/spec/securityContext/seccompProfile", "value": PROFILE}]
    return []


def review(request: dict[str, Any]) -> dict[str, Any]:
    return {"allowed": True, "patch": changes(request)}
