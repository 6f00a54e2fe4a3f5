"""Reads the charm's options. Whether a setting exists, or takes a value, is for the snaps to say."""

import re

import yaml

from shell import Blocked

ROLES = frozenset({"controller", "dbd", "compute", "login"})
# What snapd takes between the dots of a key.
WORD = r"[a-z0-9]+(?:-[a-z0-9]+)*"
THE_CHARMS = ("snap.mode", "join", "compute.name")


def roles(mode: str) -> frozenset[str]:
    words = frozenset(mode.lower().replace(",", " ").split())
    if not words or not words <= ROLES | {"all"}:
        raise Blocked("set mode to controller, dbd, compute or login, several between commas, or all")
    return ROLES if "all" in words else words


def spelled(roles: frozenset[str]) -> str:
    return "all" if roles == ROLES else ",".join(sorted(roles))


def settings(option: str, text: str) -> dict[str, str]:
    """Dotted keys, and the values as they were written: YAML's own types would make 5400 of the time `1:30:00`."""
    try:
        document = yaml.load(text, Loader=yaml.BaseLoader) or {}
        if not isinstance(document, dict):
            raise Blocked(f"{option} is not in the form `key: value`")
        found = _flattened(option, "", document)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Blocked(f"{option} is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None
    for key, value in found.items():
        if not re.fullmatch(rf"{WORD}(\.{WORD})*", key):
            raise Blocked(f"{option}: {key!r} is not a key of lower-case words, hyphens and dots")
        if key in THE_CHARMS:
            raise Blocked(f"{option}: remove {key}, which the charm sets")
        if key.endswith("password") or re.search(r"://[^/@]*:[^/]*@|://.*[?&]password=", value):
            raise Blocked(f"{option}: {key} would show a password; relate a database, or name a password file")
    return found


def _flattened(option: str, prefix: str, document: dict[str, object]) -> dict[str, str]:
    found = {}
    for name, value in document.items():
        key = prefix + name
        if isinstance(value, dict):
            found.update(_flattened(option, f"{key}.", value))
            continue
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise Blocked(f"{option}: {key} holds something other than a value or a list of values")
        if value != "":
            found[key] = ",".join(map(str, items))
    return found
