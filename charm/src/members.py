"""The interface `stokehold_cluster`, and its like between a controller's peers.

a member's application      roles, and partition if it has nodes
a member's unit             node
the controller              roles, and token-secret: the id of a Juju secret with a token for them
the peers' application      founder, standby-secret, and the leader's books: tokens and nodes
a peer                      node, address once it is a controller, and shared once its journal is on a server
"""

import contextlib
import json
import logging
import re
from typing import TypedDict

import ops

import cluster
import options
from shell import Blocked, Waiting

logger = logging.getLogger(__name__)

STANDBY = "standby"
HOST = r"[A-Za-z0-9_][A-Za-z0-9._-]*"


class Issued(TypedDict):
    to: str
    roles: str
    addresses: list[str]
    token_id: str
    secret: str


def announce(model: ops.Model, peers: ops.Relation, roles: frozenset[str], node: str) -> None:
    """An empty value removes its key."""
    is_node = "compute" in roles
    for relation in (peers, *model.relations["controller"]):
        relation.data[model.unit]["node"] = node if is_node else ""
    if model.unit.is_leader():
        for relation in model.relations["controller"]:
            partition = model.app.name if is_node else ""
            relation.data[model.app].update({"roles": options.spelled(roles), "partition": partition})


def token(model: ops.Model, roles: frozenset[str]) -> str:
    relation = model.get_relation("controller")
    if not relation or not relation.active:
        raise Blocked(f"relate a controller: juju integrate {model.app.name}:controller CONTROLLER:cluster")
    offer = relation.data[relation.app]
    return _read(model, offer.get("token-secret") if offer.get("roles") == options.spelled(roles) else None)


def standby_token(model: ops.Model, peers: ops.Relation) -> str:
    return _read(model, peers.data[model.app].get("standby-secret"))


def _read(model: ops.Model, secret: str | None) -> str:
    if secret:
        with contextlib.suppress(ops.ModelError):
            return model.get_secret(id=secret).get_content(refresh=True)["token"]
    raise Waiting("waiting for a token from the controller")


def partitions(model: ops.Model, peers: ops.Relation) -> dict[str, list[str]]:
    """The nodes of each compute application, the controller's own included."""
    groups = [(model.app.name, peers, {model.unit, *peers.units})] if peers.data[model.unit].get("node") else []
    groups += [(each.data[each.app].get("partition", ""), each, each.units) for each in model.relations["cluster"]]
    found: dict[str, set[str]] = {}
    for name, relation, units in groups:
        # One application's bad word must not fail the settings of the whole cluster.
        if re.fullmatch(options.WORD, name):
            nodes = (relation.data[unit].get("node", "") for unit in units)
            found.setdefault(name, set()).update(node for node in nodes if re.fullmatch(HOST, node))
    return {name: sorted(nodes) for name, nodes in sorted(found.items())}


def issue_tokens(model: ops.Model, peers: ops.Relation, port: str) -> None:
    """The leader keeps one token for each relation, and replaces it when the roles or the controllers change."""
    books = peers.data[model.app]
    hosts = {peers.data[unit].get("address", "") for unit in (model.unit, *peers.units)} - {""}
    addresses = [(f"[{host}]" if ":" in host else host) + port for host in sorted(hosts)]
    relations = {str(relation.id): relation for relation in model.relations["cluster"]}
    asked = {to: relation.data[relation.app].get("roles", "") for to, relation in relations.items()}
    # A controller's token hands over the CA's key, so only peers get one.
    wanted = {to: roles for to, roles in asked.items() if set(roles.split(",")) <= options.ROLES - {"controller"}}
    if peers.units or books.get("founder") != model.unit.name:
        wanted[STANDBY] = "controller"

    issued: list[Issued] = json.loads(books.get("tokens", "[]"))
    latest = {each["to"]: each for each in issued}
    current = {to for to, each in latest.items() if (each["roles"], each["addresses"]) == (wanted.get(to), addresses)}
    stale = [each for each in issued if each["to"] not in current or each is not latest[each["to"]]]
    for to in sorted(wanted.keys() - current):
        before = cluster.lasting_tokens()
        # Units come at any time, so it lasts until it is revoked.
        spelled = cluster.token(wanted[to], many=True, expires="never", addresses=addresses)
        new = cluster.lasting_tokens() - before
        if len(new) != 1:
            logger.warning("cannot tell which of the tokens %s is the charm's, so it will not revoke it", sorted(new))
        secret = model.app.add_secret({"token": spelled}, description=f"Joins Stokehold as {wanted[to]}")
        secret_id, token_id = str(secret.id), new.pop() if len(new) == 1 else ""
        if to == STANDBY:
            books["standby-secret"] = secret_id
        else:
            secret.grant(relations[to])
            relations[to].data[model.app].update({"roles": wanted[to], "token-secret": secret_id})
        issued.append(Issued(to=to, roles=wanted[to], addresses=addresses, token_id=token_id, secret=secret_id))
        books["tokens"] = json.dumps(issued)

    # Last, so that a failure leaves nobody without a token. Hosts that have joined stay.
    for old in stale:
        cluster.revoke(old["token_id"])
        with contextlib.suppress(ops.SecretNotFoundError):
            model.get_secret(id=old["secret"]).remove_all_revisions()
        issued.remove(old)
        books["tokens"] = json.dumps(issued)


def tend_nodes(model: ops.Model, peers: ops.Relation) -> None:
    """The leader drains the nodes whose units have gone, even by force, and deletes them once they are silent."""
    books = peers.data[model.app]
    present = {node for nodes in partitions(model, peers).values() for node in nodes}
    known: dict[str, str] = json.loads(books.get("nodes", "{}"))
    try:
        for name in sorted(present):
            if known.get(name) == "leaving":
                found = cluster.node(name)
                if found and found.reason == cluster.LEAVING:
                    cluster.resume(name)
            known[name] = "present"
        for name in sorted(known.keys() - present):
            known[name] = "leaving"
            if cluster.vacate(name) and cluster.forget(name):
                del known[name]
    finally:
        books["nodes"] = json.dumps(known, sort_keys=True)
