"""The requirer's side of the interfaces `mysql_client` and `postgresql_client`, which have one shape."""

import json
from urllib.parse import quote

import ops

import snaps
from shell import Blocked, Waiting

# Each is also the scheme of its URL.
ENDPOINTS = ("mysql", "postgresql")


def request(model: ops.Model) -> None:
    name = str(model.config["database-name"]) or "stokehold_" + model.app.name.replace("-", "_")
    for relation in _relations(model):
        ours = relation.data[model.app]
        if "database" not in ours:
            ours["database"] = name
            ours["requested-secrets"] = json.dumps(["username", "password", "tls", "tls-ca", "uris", "read-only-uris"])


def is_related(model: ops.Model) -> bool:
    return bool(_relations(model))


def url(model: ops.Model) -> str | None:
    """The related database, with its password. Escaped, that may have any characters."""
    relations = _relations(model)
    if not relations:
        return None
    if len(relations) > 1:
        raise Blocked("relate mysql or postgresql, not both")
    [relation] = relations
    offer = _offer(model, relation)
    # Only the leader can read what was asked for, so the others rely on the provider to repeat it.
    asked = relation.data[model.app].get("database") if model.unit.is_leader() else None
    name = offer.get("database") or asked
    if not (name and offer.get("endpoints") and offer.get("username") and "password" in offer):
        raise Waiting(f"waiting for {relation.name} to make the database")
    place = offer["endpoints"].split(",")[0].strip()
    if place.startswith("file://"):
        raise Blocked(f"{relation.name} offers a socket, which the snap cannot reach; relate the server itself")
    query = ""
    if offer.get("tls", "").lower() == "true":
        query = "?ssl-mode=require"
        if offer.get("tls-ca"):
            # The endpoint is often an address that the certificate does not name.
            query = f"?ssl-mode=verify-ca&ssl-ca={snaps.keep_authority(offer['tls-ca'])}"
    user, password, name = (quote(text, safe="") for text in (offer["username"], offer["password"], name))
    return f"{relation.name}://{user}:{password}@{place}/{name}{query}"


def _relations(model: ops.Model) -> list[ops.Relation]:
    return [relation for endpoint in ENDPOINTS for relation in model.relations[endpoint] if relation.active]


def _offer(model: ops.Model, relation: ops.Relation) -> dict[str, str]:
    """A provider without secrets has the same fields in the relation's data."""
    offer = dict(relation.data[relation.app])
    for group in ("secret-user", "secret-tls"):
        if group in offer:
            try:
                offer.update(model.get_secret(id=offer[group]).get_content(refresh=True))
            except ops.ModelError:
                raise Waiting(f"waiting for {relation.name} to grant its secret") from None
    return offer
