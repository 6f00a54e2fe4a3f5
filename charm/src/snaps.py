"""Installs the two snaps, and gives them their settings."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from shell import Blocked, Failed, run

DAEMONS = "stokehold"
HELPER = "stokehold-helper"
COMMON = Path("/var/snap/stokehold/common")


def source(name: str, file: Path | None, channel: str) -> str:
    """Changes whenever the snap should be installed again."""
    if file:
        with file.open("rb") as opened:
            return "file " + hashlib.file_digest(opened, "sha256").hexdigest()
    if not channel:
        raise Blocked(f"attach the resource {name}, or set channel")
    return f"channel {channel}"


def is_installed(name: str) -> bool:
    try:
        run("snap", "list", name)
    except Failed:
        return False
    return True


def install(name: str, file: Path | None, channel: str) -> None:
    confinement = ["--classic"] if name == HELPER else []
    if file:
        run("snap", "install", "--dangerous", *confinement, str(file))
    else:
        # Without --amend, a snap that came from a file cannot move to the store.
        verb = ["refresh", "--amend"] if is_installed(name) else ["install"]
        run("snap", *verb, *confinement, f"--channel={channel}", name)


def connect() -> None:
    run("snap", "connect", f"{DAEMONS}:helper", f"{HELPER}:helper")


def remove() -> None:
    """Without --purge, so that snapd keeps a snapshot of the queue and the accounts."""
    for name in filter(is_installed, (HELPER, DAEMONS)):
        run("snap", "remove", name)


def set_values(name: str, values: Mapping[str, str], earlier: Iterable[str]) -> None:
    """One transaction, which also unsets those of the `earlier` keys that are no longer wanted."""
    unset = {_to_unset(key, values) + "!" for key in earlier if key not in values}
    # snapd reads a value as JSON if it can, so each is sent as a JSON string.
    words = [*sorted(unset), *(f"{key}={json.dumps(value)}" for key, value in values.items())]
    if words:
        run("snap", "set", name, *words)


def _to_unset(key: str, values: Mapping[str, str]) -> str:
    """snapd keeps a parent that has become empty, and an empty `partitions.NAME` is a partition of every node."""
    parent = ".".join(key.split(".")[:2])
    return key if any(other.startswith(f"{parent}.") for other in values) else parent


def configure(values: Mapping[str, str], secrets: Mapping[str, str], earlier: Iterable[str]) -> None:
    """Every user can read a command line, so the secrets go into a file of root's, which `snap set` then applies."""
    path = COMMON / "config.d" / "90-juju-secrets.yaml"
    before = path.read_text() if path.exists() else None
    _replace(path, json.dumps(dict(secrets)) if secrets else None, 0o600)
    try:
        set_values(DAEMONS, values, earlier)
    except Failed:
        # snapd has gone back to its old values, and a service that restarts must not find them with the new file.
        _replace(path, before, 0o600)
        raise


def keep_authority(chain: str) -> Path:
    """Puts a database's CA where the daemons can read it. Its name follows its content, so a new one restarts them."""
    path = COMMON / f"juju-ca-{hashlib.sha256(chain.encode()).hexdigest()[:16]}.pem"
    if not path.exists():
        _replace(path, chain, 0o644)
    return path


def _replace(path: Path, text: str | None, mode: int) -> None:
    draft = path.with_name(f".{path.name}")
    try:
        if text is None:
            path.unlink(missing_ok=True)
            return
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "w", encoding="utf-8") as opened:
            os.fchmod(opened.fileno(), mode)
            opened.write(text)
            opened.flush()
            os.fsync(opened.fileno())
        draft.replace(path)
    except OSError as error:
        raise Blocked(f"cannot write {path}: {error.strerror}") from None
