"""A machine whose `snap` and `stokehold` are imitations, and units of the charm that keep their state on it."""

import dataclasses
import json
import subprocess

import pytest
from ops import testing

import charm
import snaps


class Machine:
    def __init__(self, common):
        self.secrets_file = common / "config.d" / "90-juju-secrets.yaml"
        self.commands = []
        self.installed = set()
        self.values = {"stokehold": {}, "stokehold-helper": {}}
        # By id: the arguments that made it, for as long as it is valid.
        self.tokens = {}
        self.nodes = {}
        self.faults = []
        # A command that starts with a key fails, and says its value.
        self.refusals = {}
        self.now = 0.0
        self.meanwhile = lambda: None

    @property
    def secrets(self):
        return json.loads(self.secrets_file.read_text()) if self.secrets_file.exists() else {}

    def ran(self, start):
        return [line for line in self.commands if line.startswith(start)]

    def add_node(self, name, state="IDLE", reason="", connected=True):
        self.nodes[name] = {"state": state.split("+"), "reason": reason, "connected": connected}

    def sleep(self, seconds):
        self.now += seconds
        self.meanwhile()

    def run(self, command, **_):
        line = " ".join(command)
        self.commands.append(line)
        refusal = next((said for start, said in self.refusals.items() if line.startswith(start)), None)
        status, said = (1, refusal) if refusal else self.answer(list(command))
        is_output = status == 0 or command[1] == "doctor"
        return subprocess.CompletedProcess(command, status, *((said, "") if is_output else ("", said)))

    def answer(self, command):
        match command:
            case ["snap", "list", name]:
                return int(name not in self.installed), ""
            case ["snap", "install", *_, what]:
                self.installed.add(what.rpartition("/")[2].removesuffix(".snap"))
            case ["snap", "remove", name]:
                self.installed.remove(name)
            case ["snap", "set", name, *words]:
                values = self.values[name]
                for word in words:
                    key, _, value = word.partition("=")
                    if value:
                        values[key] = json.loads(value)
                    for gone in [each for each in values if not value and f"{each}.".startswith(f"{key[:-1]}.")]:
                        del values[gone]
            case ["stokehold", "--version"]:
                return 0, "stokehold 0.1.0\n"
            case ["stokehold", "doctor"]:
                return int(bool(self.faults)), "".join(f"FAULT  {fault}\n   $ mend\n" for fault in self.faults)
            case ["stokehold", "config"]:
                return 0, "KEY  VALUE  FROM\n"
            case ["stokehold", "token", "list"]:
                return 0, "".join(f"{each}  role  many  0  never  valid\n" for each in self.tokens)
            case ["stokehold", "token", "revoke", which]:
                del self.tokens[which]
            case ["stokehold", "token", *words]:
                self.tokens[which := f"id{len(self.commands)}"] = " ".join(words)
                return 0, f"stokehold1-{which}\n"
            case ["stokehold", "scontrol", "--json", "show", "node", name]:
                if name not in self.nodes:
                    return 1, f"Node {name} not found\n"
                return 0, json.dumps({"nodes": [self.nodes[name]]})
            case ["stokehold", "scontrol", verb, name, *words]:
                return self.order(verb, name.removeprefix("NodeName="), dict(word.split("=", 1) for word in words))
            case ["snap", "connect" | "refresh", *_] | ["stokehold", "migrate" | "backup", *_]:
                pass
            case _:
                raise AssertionError(f"no such command: {command}")
        return 0, ""

    def order(self, verb, name, fields):
        if not (node := self.nodes.get(name)):
            return 1, f"there is no node {name}"
        if verb != "delete":
            node.update(state=node["state"][:1] + ["DRAIN"] * ("Reason" in fields), reason=fields.get("Reason", ""))
        elif node["connected"]:
            return 1, "Requested nodes are busy"
        else:
            del self.nodes[name]
        return 0, ""


class Unit:
    def __init__(self, folder, app, number, leader, relations, secrets, peers, config):
        self.files = {name: folder / f"{name}.snap" for name in ("stokehold", "stokehold-helper")}
        for name, path in self.files.items():
            path.write_text(name)
        self.context = testing.Context(charm.StokeholdCharm, app_name=app, unit_id=number)
        self.on = self.context.on
        self.state = testing.State(
            leader=leader,
            config=config,
            relations=[testing.PeerRelation("peers", **peers), *relations],
            secrets=secrets,
            resources=[testing.Resource(name=name, path=path) for name, path in self.files.items()],
        )

    @property
    def status(self):
        return f"{self.state.unit_status.name}: {self.state.unit_status.message}"

    def run(self, event=None, **changes):
        self.state = self.context.run(event or self.on.update_status(), dataclasses.replace(self.state, **changes))
        return self

    def configure(self, **config):
        return self.run(self.on.config_changed(), config={**self.state.config, **config})

    def relation(self, endpoint):
        [relation] = self.state.get_relations(endpoint)
        return relation

    def change(self, endpoint, **changes):
        changed = dataclasses.replace(self.relation(endpoint), **changes)
        return self.run(relations=[changed, *self._others(endpoint)])

    def unrelate(self, endpoint):
        self.run(self.on.relation_broken(self.relation(endpoint)))
        self.state = dataclasses.replace(self.state, relations=self._others(endpoint))
        return self

    def act(self, action, **params):
        defaults = {"drain": {"reason": "drained through Juju"}, "token": {"many": False, "expires": "1d"}}
        self.run(self.on.action(action, params={**defaults.get(action, {}), **params}))
        return self.context.action_results

    def _others(self, endpoint):
        return [relation for relation in self.state.relations if relation.endpoint != endpoint]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    (tmp_path / "config.d").mkdir()
    machine = Machine(tmp_path)
    monkeypatch.setattr(snaps, "COMMON", tmp_path)
    monkeypatch.setattr(subprocess, "run", machine.run)
    monkeypatch.setattr(charm.socket, "gethostname", lambda: "here.example.org")
    monkeypatch.setattr(charm, "time", type("Clock", (), {"sleep": machine.sleep, "monotonic": lambda: machine.now}))
    return machine


@pytest.fixture
def unit(machine, tmp_path):
    """Makes a unit that has had no event yet."""

    def make(mode, *relations, app="head", number=0, leader=True, secrets=(), peers=None, **config):
        return Unit(tmp_path, app, number, leader, relations, secrets, peers or {}, {"mode": mode, **config})

    return make


@pytest.fixture
def node(unit, machine):
    """A compute unit that has joined."""
    secret = testing.Secret({"token": "stokehold1-abc"})
    relation = testing.Relation("controller", remote_app_data={"roles": "compute", "token-secret": secret.id})
    machine.add_node("here")
    return unit("compute", relation, app="gpu", secrets=[secret]).run()
