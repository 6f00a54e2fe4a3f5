#!/usr/bin/env python3
"""Stokehold's machine charm. Nearly every event ends in `_reconcile`, which does whatever is still to be done."""

import contextlib
import hashlib
import json
import logging
import re
import socket
import time
from pathlib import Path

import ops

import actions
import cluster
import databases
import members
import metrics
import options
import snaps
from shell import Blocked, Failed, Waiting

logger = logging.getLogger(__name__)

# The services that keep tables, and what `stokehold migrate` calls those.
TABLES = {"controller": "journal", "dbd": "accounts"}
# The doctor's subjects whose faults often pass by themselves.
PASSING = ("gateway", "join", "controller", "node", "hosts")
# Every host is told of these, so only the units that have the journal or the accounts show them.
CLUSTER_WIDE = ("accounts", "partition", "mail", "power", "probes")
SETTLE_SECONDS = 15
SILENCE_SECONDS = 120


class StokeholdCharm(ops.CharmBase):
    _stored = ops.StoredState()  # type: ignore[no-untyped-call]

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        self._stored.set_default(
            # Kept, so that a host that is renamed stays in its partition.
            node=socket.gethostname().partition(".")[0],
            # Where each snap came from, and whether that has been compared with the resources and the channel.
            sources={},
            is_installed=False,
            # What the snaps were last given.
            roles=[],
            keys={},
            digests={},
            # The services that have an SQLite file here, and those that have used a server.
            on_sqlite=[],
            on_server=[],
            is_leaving=False,
        )
        for event in (self.on.install, self.on.upgrade_charm, self.on.config_changed):
            framework.observe(event, self._on_sources_changed)
        for other in (self.on.start, self.on.update_status, self.on.leader_elected, self.on.secret_changed):
            framework.observe(other, self._reconcile)
        for name in self.meta.relations:
            on = self.on[name]
            for change in (on.relation_created, on.relation_changed, on.relation_broken):
                framework.observe(change, self._reconcile)
            framework.observe(on.relation_departed, self._on_departed)
        for name in actions.ALL:
            framework.observe(self.on[name].action, self._on_action)
        framework.observe(self.on.stop, self._on_stop)
        framework.observe(self.on.remove, self._on_remove)

    @property
    def _own_node(self) -> str | None:
        return str(self._stored.node) if "compute" in self._stored.roles else None

    def _on_sources_changed(self, event: ops.EventBase) -> None:
        self._stored.is_installed = False
        self._reconcile(event)

    def _reconcile(self, _: ops.EventBase) -> None:
        # A unit that is being removed sees every other one depart, and must not act on that.
        if self._stored.is_leaving:
            return
        try:
            self._install()
            self._examine(patience=SETTLE_SECONDS if self._converge() else 0)
        except Waiting as cause:
            self.unit.status = ops.WaitingStatus(str(cause))
        except Blocked as cause:
            logger.warning("%s", cause)
            self.unit.status = ops.BlockedStatus(str(cause))

    def _install(self) -> None:
        if self._stored.is_installed:
            return
        channel = str(self.config["channel"])
        files = {name: self._resource(name) for name in (snaps.DAEMONS, snaps.HELPER)}
        sources = {name: snaps.source(name, file, channel) for name, file in files.items()}
        for name, source in sources.items():
            if self._stored.sources.get(name) != source:
                self.unit.status = ops.MaintenanceStatus(f"installing {name}")
                snaps.install(name, files[name], channel)
                self._stored.sources[name] = source
        snaps.connect()
        self.unit.set_workload_version(cluster.version())
        self._stored.is_installed = True

    def _resource(self, name: str) -> Path | None:
        try:
            path = self.model.resources.fetch(name)
        except (ops.ModelError, NameError):
            return None
        return path if path.stat().st_size else None

    def _converge(self) -> bool:
        """Says whether the settings have changed."""
        roles = options.roles(str(self.config["mode"]))
        given = options.settings("settings", str(self.config["settings"]))
        helper = options.settings("helper-settings", str(self.config["helper-settings"]))
        peers = self.model.get_relation("peers")
        if not peers:
            raise Waiting("waiting for the peer relation")
        self._check_relations(roles)
        members.announce(self.model, peers, roles, self._stored.node)
        if self._own_node and "compute" not in roles and not cluster.vacate(self._own_node):
            raise Waiting("draining: the mode changes when this node's jobs have ended")

        secrets = self._databases(roles, given)
        shared = {name for name in TABLES if (given | secrets).get(f"{name}.database", "sqlite") != "sqlite"}
        if token := self._token(peers, roles, shared):
            secrets["join"] = token
        values = {"snap.mode": options.spelled(roles), "compute.name": self._stored.node}
        if "controller" in roles:
            for name, nodes in members.partitions(self.model, peers).items():
                values[f"partitions.{name}.nodes"] = ",".join(nodes) or "none"
        if metrics.is_wanted(self.model):
            values["metrics.listen"] = metrics.ADDRESS
            metrics.offer(self.model, roles, values | given)

        has_changed = self._apply(snaps.DAEMONS, values | given, secrets)
        self._stored.roles = sorted(roles)
        self._settle_tables(roles, shared)
        has_changed |= self._apply(snaps.HELPER, helper, {})
        self._serve(peers, roles, shared, given)
        return has_changed

    def _check_relations(self, roles: frozenset[str]) -> None:
        if "controller" in roles and self.model.relations["controller"]:
            raise Blocked("a controller joins no other: remove the relation controller, or change mode")
        if "controller" not in roles and self.model.relations["cluster"]:
            raise Blocked("only a controller has members: remove the relation cluster, or change mode")
        if not roles & TABLES.keys() and databases.is_related(self.model):
            raise Blocked("only a controller or a dbd uses a database: remove that relation, or change mode")

    def _databases(self, roles: frozenset[str], given: dict[str, str]) -> dict[str, str]:
        if self.unit.is_leader():
            databases.request(self.model)
        url = databases.url(self.model)
        secrets = {}
        for name in sorted(roles & TABLES.keys()):
            key = f"{name}.database"
            if url and key in given:
                raise Blocked(f"a database is related, so remove {key} from settings")
            if url:
                secrets[key] = url
            elif name in self._stored.on_server and key not in given:
                raise Blocked(f"relate the database again: it holds the {TABLES[name]}")
        return secrets

    def _token(self, peers: ops.Relation, roles: frozenset[str], shared: set[str]) -> str | None:
        """The first unit makes the cluster, or keeps the accounts. Any other must share a database with it."""
        books = peers.data[self.app]
        if keeps := roles & TABLES.keys():
            if "founder" not in books:
                if not self.unit.is_leader():
                    raise Waiting("waiting for the first unit to start")
                books["founder"] = self.unit.name
            if books["founder"] != self.unit.name and not keeps <= shared:
                raise Blocked("a standby needs a database: relate mysql or postgresql")
        if "controller" not in roles:
            return members.token(self.model, roles)
        if books["founder"] == self.unit.name:
            return None
        # Were it to start sooner, it would begin an empty journal on the server.
        if not any(peers.data[unit].get("shared") for unit in (self.unit, *peers.units)):
            raise Waiting("waiting for a controller to put its journal in the database")
        return members.standby_token(self.model, peers)

    def _apply(self, name: str, values: dict[str, str], secrets: dict[str, str]) -> bool:
        digest = hashlib.sha256(json.dumps([values, secrets], sort_keys=True).encode()).hexdigest()
        if self._stored.digests.get(name) == digest:
            return False
        earlier = self._stored.keys.get(name, [])
        if name == snaps.DAEMONS:
            snaps.configure(values, secrets, earlier)
        else:
            snaps.set_values(name, values, earlier)
        self._stored.keys[name] = sorted(values)
        self._stored.digests[name] = digest
        return True

    def _settle_tables(self, roles: frozenset[str], shared: set[str]) -> None:
        """A daemon that is given an empty database waits until its SQLite file has been moved there."""
        for name in sorted(roles & TABLES.keys()):
            if name in shared and name in self._stored.on_sqlite:
                cluster.migrate(TABLES[name])
            for held, is_so in ((self._stored.on_server, name in shared), (self._stored.on_sqlite, name not in shared)):
                if is_so and name not in held:
                    held.append(name)
                elif not is_so and name in held:
                    held.remove(name)

    def _serve(self, peers: ops.Relation, roles: frozenset[str], shared: set[str], given: dict[str, str]) -> None:
        """Does what a running controller owes its peers and its members."""
        ours = peers.data[self.unit]
        if "controller" not in roles:
            ours.update({"address": "", "shared": ""})
            return
        binding = self.model.get_binding("cluster")
        address = binding.network.ingress_address if binding else None
        ours.update({"address": str(address or ""), "shared": "true" if "controller" in shared else ""})
        if self.unit.is_leader():
            port = re.fullmatch(r"(?:[^:]*|\[.*\])(:\d+)", given.get("controller.listen", ""))
            members.issue_tokens(self.model, peers, port[1] if port else "")
            members.tend_nodes(self.model, peers)

    def _examine(self, patience: float) -> None:
        """The status is the doctor's first finding."""
        deadline = time.monotonic() + patience
        while True:
            keeps = TABLES.keys() & set(self._stored.roles)
            faults = [fault for fault in cluster.faults() if keeps or fault[0] not in CLUSTER_WIDE]
            is_starting = any(subject in PASSING or "dbd" in keeps for subject, _ in faults)
            if not is_starting or time.monotonic() >= deadline:
                break
            time.sleep(1)
        for subject, said in faults:
            raise (Waiting if subject in PASSING else Blocked)(f"{subject}: {said}")
        self.unit.status = ops.ActiveStatus(options.spelled(frozenset(self._stored.roles)))

    def _on_departed(self, event: ops.RelationDepartedEvent) -> None:
        if event.departing_unit != self.unit:
            self._reconcile(event)
        elif not self._stored.is_leaving:
            self._stored.is_leaving = True
            self.unit.status = ops.MaintenanceStatus("leaving")
            if self._own_node:
                # `stop` tries again.
                with contextlib.suppress(Failed):
                    cluster.vacate(self._own_node)

    def _on_stop(self, _: ops.StopEvent) -> None:
        """Juju takes the machine away once the hooks return, so this is the one place where the jobs can be awaited."""
        self._stored.is_leaving = True
        if not self._own_node:
            return
        self.unit.status = ops.MaintenanceStatus("draining: waiting for this node's jobs")
        heard = time.monotonic()
        deadline = heard + int(self.config["drain-timeout"])
        while True:
            try:
                if cluster.vacate(self._own_node):
                    return
                heard = time.monotonic()
            except Failed as failure:
                # When a whole model is destroyed, the controller may be the first to go.
                if time.monotonic() - heard >= SILENCE_SECONDS:
                    logger.warning("leaving without a drain: %s", failure)
                    return
            if time.monotonic() >= deadline:
                logger.warning("drain-timeout has passed, so the node's jobs are lost")
                return
            time.sleep(5)

    def _on_remove(self, _: ops.RemoveEvent) -> None:
        try:
            if self._stored.sources:
                snaps.remove()
        except Failed as failure:
            logger.warning("the snaps stay: %s", failure)

    def _on_action(self, event: ops.ActionEvent) -> None:
        name = event.handle.kind.removesuffix("_action").replace("_", "-")
        roles = set(self._stored.roles)
        try:
            if not roles:
                raise Blocked(f"this unit has not started: {self.unit.status.message}")
            # The controller lets any other host drain itself, and no more.
            is_privileged = name in ("resume", "token") or "nodes" in event.params
            if is_privileged and not roles & {"controller", "login"}:
                hint = f", with nodes={self._own_node}" if name == "resume" and self._own_node else ""
                raise Blocked(f"run this on a controller or login unit{hint}")
            event.set_results(actions.ALL[name](event.params, self._own_node))
        except Blocked as cause:
            event.fail(str(cause))
            return
        if name in ("drain", "resume"):
            self._reconcile(event)


if __name__ == "__main__":
    ops.main(StokeholdCharm)
