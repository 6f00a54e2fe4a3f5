"""The actions and the metrics."""

import base64
import json
import lzma

import pytest
from ops import testing

import metrics


def test_a_node_drains_itself_and_only_the_controller_resumes_it(node, unit, machine):
    assert node.act("drain", reason="bad disk") == {"nodes": "here"}
    assert machine.nodes["here"]["reason"] == "bad disk"
    with pytest.raises(testing.ActionFailed, match="on a controller or login unit, with nodes=here"):
        node.act("resume")
    unit("controller").run().act("resume", nodes="here")
    assert machine.nodes["here"]["state"] == ["IDLE"]


def test_token_backup_and_show_config_are_the_products_own(unit, machine):
    head = unit("controller").run()
    assert head.act("token", role="login", many=True)["token"].startswith("stokehold1-")
    assert list(machine.tokens.values()) == ["--role=login --expires=1d --many"]
    assert head.act("backup")["path"].startswith("/var/backups/stokehold-")
    head.act("backup", path="/srv/a b", only="journal")
    assert machine.commands[-1] == "stokehold backup --only=journal -- /srv/a b"
    assert head.act("show-config") == {"settings": "KEY  VALUE  FROM\n"}


@pytest.mark.parametrize(
    ("mode", "action", "params", "said"),
    [
        ("controller", "drain", {}, "not a node"),
        ("controller", "drain", {"nodes": "ghost"}, "there is no node ghost"),
        ("controller", "backup", {"path": "-"}, "must be absolute"),
        ("login", "show-config", {}, "has not started: relate a controller"),
    ],
)
def test_an_action_that_fails_says_why(unit, mode, action, params, said):
    with pytest.raises(testing.ActionFailed, match=said):
        unit(mode).run().act(action, **params)


def offered(head):
    return json.loads(head.relation("cos-agent").local_unit_data["config"])


def test_metrics_are_on_loopback_for_as_long_as_an_agent_is_related(unit, machine):
    head = unit("controller", testing.Relation("cos-agent"), settings="metrics.gateway-port: 9000").run()
    assert machine.values["stokehold"]["metrics.listen"] == "127.0.0.1"
    targets = [job["static_configs"][0]["targets"] for job in offered(head)["metrics_scrape_jobs"]]
    assert targets == [["127.0.0.1:7820"], ["127.0.0.1:9000"], ["127.0.0.1:7823"]]
    head.unrelate("cos-agent")
    assert "metrics.listen" not in machine.values["stokehold"]


def test_the_agent_gets_the_rules_and_the_dashboards(unit, monkeypatch, tmp_path):
    files = {
        "prometheus_alert_rules/a.rules": "groups: [{name: g, rules: [{alert: A, expr: up, labels: {severity: page}}]}]",
        "grafana_dashboards/a.json": '{"title": "T"}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(metrics, "FILES", tmp_path)
    offer = offered(unit("all", testing.Relation("cos-agent")).run())
    [group] = offer["metrics_alert_rules"]["groups"]
    assert group["name"].endswith("_head_g")
    assert {"severity": "page", "juju_application": "head"}.items() <= group["rules"][0]["labels"].items()
    assert [json.loads(lzma.decompress(base64.b64decode(each))) for each in offer["dashboards"]] == [{"title": "T"}]
