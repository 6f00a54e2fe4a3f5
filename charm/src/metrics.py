"""The provider's side of the interface `cos_agent`, whose agent is a subordinate and so scrapes on loopback."""

import base64
import json
import lzma
from pathlib import Path
from typing import Any

import ops
import yaml

ENDPOINT = "cos-agent"
ADDRESS = "127.0.0.1"
PORTS = {"controller": "7820", "dbd": "7821", "gateway": "7822", "compute": "7823"}
FILES = Path(__file__).parent


def is_wanted(model: ops.Model) -> bool:
    return any(relation.active for relation in model.relations[ENDPOINT])


def offer(model: ops.Model, roles: frozenset[str], settings: dict[str, str]) -> None:
    listen = settings["metrics.listen"]
    # The gateway and compute run in every mode.
    services = [name for name in PORTS if name in roles | {"gateway", "compute"} and listen != "none"]
    host = ADDRESS if listen in ("0.0.0.0", "::", "[::]") else listen
    host = f"[{host.strip('[]')}]" if ":" in host else host
    jobs = [
        {
            "job_name": f"{model.app.name}_{service}",
            "metrics_path": "/metrics",
            "static_configs": [{"targets": [host + ":" + settings.get(f"metrics.{service}-port", PORTS[service])]}],
        }
        for service in services
    ]
    for relation in model.relations[ENDPOINT]:
        relation.data[model.unit]["config"] = json.dumps(
            {
                "metrics_scrape_jobs": jobs,
                "metrics_alert_rules": {"groups": _rules(model)},
                "dashboards": _dashboards(),
                "log_alert_rules": {},
                "log_slots": [],
            }
        )


def _rules(model: ops.Model) -> list[dict[str, Any]]:
    """Named and labelled by application, since one Prometheus gets them from each."""
    topology = {"juju_model": model.name, "juju_model_uuid": model.uuid, "juju_application": model.app.name}
    paths = sorted(FILES.glob("prometheus_alert_rules/*.rules"))
    groups = [group for path in paths for group in yaml.safe_load(path.read_text(encoding="utf-8"))["groups"]]
    for group in groups:
        group["name"] = "_".join([model.name, model.uuid[:8], model.app.name, group["name"]]).replace("-", "_")
        for rule in group["rules"]:
            rule["labels"] = {**rule.get("labels", {}), **topology}
    return groups


def _dashboards() -> list[str]:
    paths = sorted(FILES.glob("grafana_dashboards/*.json"))
    return [base64.b64encode(lzma.compress(path.read_bytes())).decode() for path in paths]
