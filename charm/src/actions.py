"""The actions. Each is one command of `stokehold`, whose refusal is the action's failure."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import cluster
from shell import Blocked

Params = Mapping[str, Any]


def _nodes(params: Params, own: str | None) -> str:
    nodes = params.get("nodes") or own
    if not nodes:
        raise Blocked("this unit is not a node; name some with nodes=")
    return str(nodes)


def drain(params: Params, own: str | None) -> dict[str, str]:
    nodes = _nodes(params, own)
    cluster.drain(nodes, params["reason"])
    return {"nodes": nodes}


def resume(params: Params, own: str | None) -> dict[str, str]:
    nodes = _nodes(params, own)
    cluster.resume(nodes)
    return {"nodes": nodes}


def token(params: Params, _: str | None) -> dict[str, str]:
    return {"token": cluster.token(params["role"], many=params["many"], expires=params["expires"])}


def backup(params: Params, _: str | None) -> dict[str, str]:
    path = params.get("path") or time.strftime("/var/backups/stokehold-%Y%m%dT%H%M%SZ", time.gmtime())
    if not path.startswith("/"):
        raise Blocked(f"path must be absolute, and {path!r} is not")
    return {"path": path, "output": cluster.backup(path, params.get("only"))}


def show_config(_params: Params, _: str | None) -> dict[str, str]:
    return {"settings": cluster.settings()}


# Each takes its parameters and the name of this unit's node, and returns its results.
ALL: dict[str, Callable[[Params, str | None], dict[str, str]]] = {
    "drain": drain,
    "resume": resume,
    "token": token,
    "backup": backup,
    "show-config": show_config,
}
