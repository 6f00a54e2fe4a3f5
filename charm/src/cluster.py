"""What the charm asks of a running cluster, all through the command `stokehold`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from shell import Failed, run

# Tells the charm's drains from an administrator's, which it neither replaces nor lifts.
LEAVING = "its Juju unit is leaving"


@dataclass(frozen=True)
class Node:
    is_drained: bool
    is_busy: bool
    reason: str


def node(name: str) -> Node | None:
    try:
        said = run("stokehold", "scontrol", "--json", "show", "node", name)
    except Failed as failure:
        if f"{name} not found" in failure.said:
            return None
        raise
    [record] = json.loads(said)["nodes"]
    state = set(record["state"])
    return Node("DRAIN" in state, bool(state & {"ALLOCATED", "MIXED", "COMPLETING"}), record["reason"])


def drain(nodes: str, reason: str) -> None:
    run("stokehold", "scontrol", "update", f"NodeName={nodes}", "State=DRAIN", f"Reason={reason}")


def resume(nodes: str) -> None:
    run("stokehold", "scontrol", "update", f"NodeName={nodes}", "State=RESUME")


def vacate(name: str) -> bool:
    """Drains the node if need be, and says whether no job is left on it."""
    found = node(name)
    if found and not found.is_drained:
        drain(name, LEAVING)
        found = node(name)
    return not (found and found.is_busy)


def forget(name: str) -> bool:
    """Says whether the node is gone. The controller keeps one that is connected, or has a job."""
    try:
        if node(name):
            run("stokehold", "scontrol", "delete", f"NodeName={name}")
    except Failed as failure:
        if "are busy" in failure.said:
            return False
        raise
    return True


def token(roles: str, *, many: bool, expires: str, addresses: Sequence[str] = ()) -> str:
    flags = ["--many"] * many + [f"--address={address}" for address in addresses]
    return run("stokehold", "token", f"--role={roles}", f"--expires={expires}", *flags).strip()


def lasting_tokens() -> set[str]:
    """The ids of the valid tokens that are for many hosts and never expire."""
    rows = map(str.split, run("stokehold", "token", "list").splitlines())
    return {row[0] for row in rows if {"many", "never", "valid"} <= set(row)}


def revoke(token_id: str) -> None:
    if token_id in lasting_tokens():
        run("stokehold", "token", "revoke", token_id)


def migrate(part: str) -> None:
    try:
        run("stokehold", "migrate", f"--only={part}", timeout=None)
    except Failed as failure:
        if "no SQLite file" not in failure.said:
            raise


def backup(path: str, only: str | None) -> str:
    return run("stokehold", "backup", *([f"--only={only}"] if only else []), "--", path, timeout=None)


def settings() -> str:
    return run("stokehold", "config")


def version() -> str:
    return run("stokehold", "--version").strip().rpartition(" ")[2]


def faults() -> list[tuple[str, str]]:
    """The doctor's, each with its subject."""
    try:
        run("stokehold", "doctor")
    except Failed as failure:
        rows = [line.split(None, 2) for line in failure.output.splitlines() if line.startswith("FAULT")]
        if not rows:
            raise
        return [(subject, said) for _, subject, said in rows]
    return []
