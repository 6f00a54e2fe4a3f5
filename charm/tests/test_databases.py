"""Databases, and the standbys that share one."""

import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from ops import testing

PLAIN = {"database": "db", "endpoints": "10.0.0.1:5432,10.0.0.2:5432", "username": "u", "password": "p"}
URL = "postgresql://u:p@10.0.0.1:5432/db"


def server(endpoint="postgresql", **fields):
    return testing.Relation(endpoint, remote_app_data={**PLAIN, **fields})


def test_it_asks_for_a_database_and_starts_nothing_meanwhile(unit, machine):
    head = unit("all", testing.Relation("mysql"), app="big-head").run()
    asked = head.relation("mysql").local_app_data
    assert asked["database"] == "stokehold_big_head" and "password" in json.loads(asked["requested-secrets"])
    assert (head.status, machine.ran("snap set")) == ("waiting: waiting for mysql to make the database", [])


@pytest.mark.parametrize("password", ["none", " a b ", "p@ss:/?#%41&=", "\"'\\$(x)\n", "é\u00a0🔥"])
def test_a_password_of_any_characters_arrives_whole_and_unseen(unit, machine, password):
    secret = testing.Secret({"username": "u@x", "password": password})
    offer = {"database": "db", "endpoints": "[::1]:3306", "secret-user": secret.id}
    head = unit("all", testing.Relation("mysql", remote_app_data=offer), secrets=[secret]).run()
    assert machine.secrets["controller.database"] == machine.secrets["dbd.database"]
    url = urlsplit(machine.secrets["dbd.database"])
    assert (url.scheme, unquote(url.username), unquote(url.password), url.port) == ("mysql", "u@x", password, 3306)
    assert "mysql://" not in repr([machine.commands, head.context.juju_log, head.state.stored_states])


def test_a_new_password_is_applied(unit, machine):
    old = testing.Secret({"password": "old"})
    head = unit("controller", server(**{"secret-user": old.id}), secrets=[old]).run()
    new = testing.Secret({"password": "old"}, latest_content={"password": "new"}, id=old.id)
    head.run(head.on.secret_changed(new), secrets=[new])
    assert ":new@" in machine.secrets["controller.database"] and len(machine.ran("snap set")) == 2


def test_the_servers_authority_is_checked(unit, machine):
    unit("controller", server(tls="True", **{"tls-ca": "PEM"})).run()
    url, path = machine.secrets["controller.database"].split("&ssl-ca=")
    assert (url, Path(path).read_text()) == (f"{URL}?ssl-mode=verify-ca", "PEM")


@pytest.mark.parametrize(
    ("mode", "relations", "settings", "said"),
    [
        ("all", [server(), server("mysql")], "", "not both"),
        ("all", [server(endpoints="file:///run/mysql.sock")], "", "offers a socket"),
        ("all", [server()], "dbd.database: sqlite", "remove dbd.database"),
        ("compute", [server()], "", "only a controller or a dbd"),
    ],
)
def test_a_database_that_cannot_be_used_blocks_the_unit(unit, mode, relations, settings, said):
    status = unit(mode, *relations, settings=settings).run().status
    assert status.startswith("blocked") and said in status


def test_a_database_that_comes_later_is_filled_before_a_standby_may_start(unit, machine):
    head = unit("all").run()
    machine.refusals["stokehold migrate"] = "the server does not answer"
    head.run(relations=[*head.state.relations, server()])
    assert "does not answer" in head.status and "shared" not in head.relation("peers").local_unit_data
    machine.refusals.clear()
    machine.commands.clear()
    head.run().run()
    assert machine.ran("stokehold migrate") == ["stokehold migrate --only=journal", "stokehold migrate --only=accounts"]
    assert head.relation("peers").local_unit_data["shared"] == "true"


def test_a_database_that_goes_is_not_replaced_by_an_empty_one(unit, machine):
    head = unit("controller", server()).run().unrelate("postgresql")
    assert head.status == "blocked: relate the database again: it holds the journal"
    assert (machine.secrets, machine.ran("stokehold migrate")) == ({"controller.database": URL}, [])


def test_only_one_unit_makes_a_cluster(unit, machine):
    assert unit("controller", leader=False).run().status == "waiting: waiting for the first unit to start"
    for mode in ("controller", "dbd"):
        second = unit(mode, number=1, peers={"local_app_data": {"founder": "head/0"}}).run()
        assert second.status.startswith("blocked: a standby needs a database")
    assert machine.ran("snap set") == []


def test_a_standby_joins_with_a_controllers_token_and_carries_on_alone(unit, machine):
    first = unit("controller", server(), peers={"peers_data": {1: {}}}).run()
    [(token, order)] = machine.tokens.items()
    assert order.startswith("--role=controller ") and "join" not in machine.secrets
    books = first.relation("peers")
    peers = {"local_app_data": books.local_app_data, "peers_data": {0: {}}}
    second = unit("controller", server(), number=1, leader=False, secrets=first.state.secrets, peers=peers).run()
    assert second.status.startswith("waiting: waiting for a controller to put its journal")
    second.change("peers", peers_data={0: books.local_unit_data})
    assert machine.secrets == {"controller.database": URL, "join": f"stokehold1-{token}"}
    second.change("peers", peers_data={}).run(second.on.leader_elected(), leader=True).run()
    assert second.status == "active: controller" and "join" in machine.secrets


def test_tokens_follow_the_controllers_addresses(unit, machine):
    head = unit("controller", server(), testing.Relation("cluster", remote_app_data={"roles": "login"})).run()
    head.change("peers", peers_data={1: {"address": "192.0.2.9"}})
    assert [order.split("--many ")[1] for order in machine.tokens.values()] == [
        "--address=192.0.2.0 --address=192.0.2.9"
    ] * 2
