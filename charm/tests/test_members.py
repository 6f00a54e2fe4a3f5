"""Tokens, partitions, and nodes that come and go."""

import pytest
from ops import testing

from cluster import LEAVING


def members(*nodes, roles="compute", partition="gpu"):
    units = {number: {"node": name} for number, name in enumerate(nodes)}
    return testing.Relation(
        "cluster", remote_app_data={"roles": roles, "partition": partition}, remote_units_data=units
    )


def test_a_member_is_granted_a_secret_with_a_token_for_its_roles(unit, machine):
    head = unit("controller", members("a"), settings="controller.listen: 0.0.0.0:7000").run().run()
    [(token, order)] = machine.tokens.items()
    assert order == "--role=compute --expires=never --many --address=192.0.2.0:7000"
    relation = head.relation("cluster")
    secret = head.state.get_secret(id=relation.local_app_data["token-secret"])
    assert secret.latest_content == {"token": f"stokehold1-{token}"} and relation.id in secret.remote_grants
    assert "stokehold1-" not in repr(head.state.relations)


def test_a_token_is_replaced_with_the_roles_and_revoked_with_the_relation(unit, machine):
    head = unit("controller", members("a")).run().change("cluster", remote_app_data={"roles": "compute,login"})
    assert [order.split()[0] for order in machine.tokens.values()] == ["--role=compute,login"]
    assert len(head.state.secrets) == 1
    machine.refusals["stokehold token"] = "no controller answers"
    head.unrelate("cluster")
    machine.refusals.clear()
    assert not head.run().state.secrets and not machine.tokens


@pytest.mark.parametrize("roles", ["controller", "all", "compute,controller", ""])
def test_no_member_gets_a_controllers_token(unit, machine, roles):
    unit("controller", members(roles=roles)).run()
    assert not machine.tokens


def test_a_member_joins_without_showing_its_token(node, machine):
    assert (node.status, machine.secrets) == ("active: compute", {"join": "stokehold1-abc"})
    assert machine.secrets_file.stat().st_mode & 0o777 == 0o600
    assert "stokehold1-" not in repr([machine.commands, node.context.juju_log, node.state.stored_states])
    relation = node.relation("controller")
    assert (relation.local_app_data, relation.local_unit_data["node"]) == (
        {"roles": "compute", "partition": "gpu"},
        "here",
    )


def test_a_member_says_what_it_lacks(unit, machine):
    assert unit("login").run().status.startswith("blocked: relate a controller")
    assert unit("login", testing.Relation("controller")).run().status.startswith("waiting: waiting for a token")
    assert unit("login", members()).run().status.startswith("blocked: only a controller has members")
    assert unit("all", testing.Relation("controller")).run().status.startswith("blocked: a controller joins no other")
    assert machine.ran("snap set") == []


def test_refused_settings_leave_the_secrets_as_they_were(node, machine):
    machine.refusals["snap set"] = "wrong role"
    secret = testing.Secret({"token": "stokehold1-new"})
    node.run(secrets=[*node.state.secrets, secret])
    node.change("controller", remote_app_data={"roles": "compute", "token-secret": secret.id})
    assert (node.status, machine.secrets) == ("blocked: snap set: wrong role", {"join": "stokehold1-abc"})


def test_each_compute_application_is_a_partition(unit, machine):
    others = [members(partition="empty"), members("", roles="login", partition=""), members("c", partition="a b")]
    unit("controller", members("b", "a", "no good"), *others).run()
    partitions = {key: value for key, value in machine.values["stokehold"].items() if key.startswith("partitions")}
    assert partitions == {"partitions.gpu.nodes": "a,b", "partitions.empty.nodes": "none"}


def test_the_controller_drains_a_node_whose_unit_has_gone_and_then_deletes_it(unit, machine):
    machine.add_node("b", "MIXED")
    head = unit("controller", members("a", "b")).run().change("cluster", remote_units_data={0: {"node": "a"}})
    assert (machine.nodes["b"]["reason"], machine.values["stokehold"]["partitions.gpu.nodes"]) == (LEAVING, "a")
    machine.add_node("b", "IDLE+DRAIN", LEAVING)
    assert head.run().status == "active: controller" and "b" in machine.nodes
    machine.nodes["b"]["connected"] = False
    head.run()
    assert "b" not in machine.nodes


def test_a_node_that_returns_is_resumed_unless_an_administrator_drained_it(unit, machine):
    machine.add_node("a")
    machine.add_node("b", "IDLE+DRAIN", "bad disk")
    head = unit("controller", members("a", "b")).run().unrelate("cluster")
    assert machine.nodes["a"]["reason"] == LEAVING
    head.run(relations=[*head.state.relations, members("a", "b")])
    assert [node["reason"] for node in machine.nodes.values()] == ["", "bad disk"]


def test_a_controller_that_is_being_removed_drains_nobody(unit, machine):
    machine.add_node("a")
    head = unit("controller", members("a"), number=7, peers={"peers_data": {1: {}}}).run()
    head.run(head.on.relation_departed(head.relation("peers"), remote_unit=1, departing_unit=7))
    head.unrelate("cluster")
    assert machine.nodes["a"]["reason"] == ""


def test_a_unit_that_is_removed_waits_for_its_jobs(node, machine):
    machine.add_node("here", "ALLOCATED")
    machine.meanwhile = lambda: machine.now >= 600 and machine.nodes["here"].update(state=["IDLE", "DRAIN"])
    node.run(node.on.stop())
    assert (machine.nodes["here"]["reason"], machine.now) == (LEAVING, 600)


@pytest.mark.parametrize(("refusals", "waited"), [({}, 3600), ({"stokehold": "no controller answers"}, 120)])
def test_that_wait_has_an_end(node, machine, refusals, waited):
    machine.add_node("here", "ALLOCATED")
    machine.refusals = refusals
    node.run(node.on.stop())
    assert machine.now == waited


def test_a_node_changes_its_mode_once_it_is_empty_and_has_the_new_token(node, machine):
    machine.add_node("here", "MIXED")
    assert node.configure(mode="login").status.startswith("waiting: draining")
    machine.add_node("here", "IDLE+DRAIN", LEAVING)
    assert node.run().status.startswith("waiting: waiting for a token")
    assert machine.values["stokehold"]["snap.mode"] == "compute"
    node.change("controller", remote_app_data={**node.relation("controller").remote_app_data, "roles": "login"})
    assert (node.status, machine.values["stokehold"]["snap.mode"]) == ("active: login", "login")
