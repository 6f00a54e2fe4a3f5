"""The snaps, the options and the status."""

from pathlib import Path

import pytest
import yaml


def test_it_installs_connects_and_sets_the_mode(unit, machine):
    head = unit("all")
    head.run(head.on.install())
    assert machine.ran("snap")[:3] == [
        f"snap install --dangerous {head.files['stokehold']}",
        f"snap install --dangerous --classic {head.files['stokehold-helper']}",
        "snap connect stokehold:helper stokehold-helper:helper",
    ]
    assert machine.values["stokehold"] == {"snap.mode": "all", "compute.name": "here", "partitions.head.nodes": "here"}
    assert (head.status, head.state.workload_version) == ("active: all", "0.1.0")


def test_an_event_that_changes_nothing_touches_no_snap(unit, machine):
    head = unit("all").run()
    machine.commands.clear()
    head.run()
    assert machine.ran("snap") == []


def test_an_upgrade_installs_only_the_resource_that_changed(unit, machine):
    head = unit("all").run()
    machine.commands.clear()
    head.files["stokehold-helper"].write_text("newer")
    head.run(head.on.upgrade_charm())
    assert machine.ran("snap install") == [f"snap install --dangerous --classic {head.files['stokehold-helper']}"]


def test_empty_resources_need_a_channel_which_can_change(unit, machine):
    head = unit("all")
    for path in head.files.values():
        path.write_text("")
    assert head.run().status == "blocked: attach the resource stokehold, or set channel"
    head.configure(channel="edge").configure(channel="stable")
    assert machine.ran("snap install")[1] == "snap install --classic --channel=edge stokehold-helper"
    assert machine.ran("snap refresh")[0] == "snap refresh --amend --channel=stable stokehold"


def test_a_failed_install_is_shown_and_tried_again(unit, machine):
    machine.refusals["snap install --dangerous --classic"] = "error: no\nroom"
    head = unit("all").run()
    assert head.status == "blocked: snap install: error: no room"
    machine.refusals.clear()
    assert head.run().status == "active: all"
    assert len(machine.ran("snap install")) == 3


def test_settings_arrive_as_written_and_are_unset_when_removed(unit, machine):
    text = "partitions:\n  long: {max-time: 1:30:00}\ncompute.features: [a, 1.10]\ncontroller.backfill: off"
    head = unit("controller", settings=text, **{"helper-settings": "min-uid: 500"}).run()
    wanted = {"partitions.long.max-time": "1:30:00", "compute.features": "a,1.10", "controller.backfill": "off"}
    assert wanted.items() <= machine.values["stokehold"].items()
    assert machine.values["stokehold-helper"] == {"min-uid": "500"}
    head.configure(settings="", **{"helper-settings": ""})
    assert machine.values == {"stokehold": {"snap.mode": "controller", "compute.name": "here"}, "stokehold-helper": {}}
    assert " partitions.long! " in machine.ran("snap set stokehold ")[-1]


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"mode": ""}, "set mode to"),
        ({"mode": "compute,bogus"}, "set mode to"),
        ({"settings": "a: [b"}, "not valid YAML, at line 1"),
        ({"settings": "a: &a {b: *a}"}, "not valid YAML"),
        ({"settings": "a=b"}, "not in the form"),
        ({"settings": "a: [[b]]"}, "a holds something other"),
        ({"settings": "--help: 1"}, "is not a key"),
        ({"settings": "snap: {mode: all}"}, "remove snap.mode"),
        ({"settings": "dbd.database-password: hunter2"}, "would show a password"),
        ({"settings": "dbd.database: mysql://u:hunter2@h/d"}, "would show a password"),
    ],
)
def test_a_bad_option_blocks_the_unit_and_sets_nothing(unit, machine, config, said):
    head = unit("all").configure(**config)
    assert head.status.startswith("blocked") and said in head.status and "hunter2" not in head.status
    assert machine.ran("snap set") == []


def test_the_status_is_the_doctors_first_fault(unit, machine):
    machine.faults = ["accounts    dbd is not connected", "node        here has not registered"]
    head = unit("controller").run()
    assert head.status == "blocked: accounts: dbd is not connected"
    del machine.faults[0]
    assert head.run().status == "waiting: node: here has not registered"


@pytest.mark.parametrize("subject", ["accounts", "partition", "mail", "power", "probes"])
def test_a_fault_of_the_whole_cluster_does_not_block_each_node(node, machine, subject):
    machine.faults = [f"{subject} something"]
    assert node.run().status == "active: compute"


def test_services_are_given_time_to_start(unit, machine):
    machine.faults = ["gateway     it does not answer"]
    machine.meanwhile = machine.faults.clear
    assert unit("all").run().status == "active: all"


def test_removal_takes_both_snaps_and_keeps_the_snapshot(unit, machine):
    head = unit("all").run()
    head.run(head.on.remove())
    assert machine.ran("snap remove") == ["snap remove stokehold-helper", "snap remove stokehold"]


def test_the_bundle_uses_only_what_the_charm_has():
    meta, bundle = (
        yaml.safe_load((Path(__file__).parents[1] / f"{n}.yaml").read_text()) for n in ("charmcraft", "bundle")
    )
    ours = {name: app for name, app in bundle["applications"].items() if "stokehold" in app["charm"]}
    assert {app["options"]["mode"] for app in ours.values()} == {"controller", "dbd", "login", "compute"}
    for app in ours.values():
        assert app["options"].keys() <= meta["config"]["options"].keys()
        assert app["resources"].keys() == meta["resources"].keys()
    for app, endpoint in (end.split(":") for pair in bundle["relations"] for end in pair):
        assert app not in ours or endpoint in meta["provides"] | meta["requires"]
