"""Runs the charm's hooks against this machine's real `snap` and `stokehold`, with `ops.testing` in place of Juju.

tests/snap runs it in its VM, in the folder of the two snaps, over a one-machine cluster that has a job running.
"""

import dataclasses
import subprocess
import time
from pathlib import Path

from ops import testing

from charm import StokeholdCharm

context = testing.Context(StokeholdCharm, app_name="batch")
files = [testing.Resource(name=name, path=Path.cwd() / f"{name}.snap") for name in ("stokehold", "stokehold-helper")]
state = testing.State(leader=True, relations=[testing.PeerRelation("peers")], resources=files)


def hook(event, **changes):
    global state
    state = context.run(event, dataclasses.replace(state, **changes))
    return f"{state.unit_status.name}: {state.unit_status.message}"


def until(wanted, ask):
    deadline = time.monotonic() + 60
    while (said := ask()) != wanted and time.monotonic() < deadline:
        time.sleep(1)
    return said


def node_state():
    return subprocess.run(["sinfo", "-hp", "batch", "-o", "%t"], capture_output=True, text=True, check=False).stdout


print(hook(context.on.install()))
# Before any setting restarts a service, which would hide a node that does not return by itself.
print(until("mix\n", node_state), end="")
status = hook(context.on.config_changed(), config={"mode": "all"})
print(status if status == "active: all" else until("active: all", lambda: hook(context.on.update_status())))
hook(context.on.action("show-config"))
print(*next(line for line in context.action_results["settings"].splitlines() if "batch.nodes" in line).split())
