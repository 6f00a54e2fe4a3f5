"""What an administrator does to a pool that is at work: changes a setting, replaces the CA, and reboots every node."""

import base64
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

from site_under_test import Failure, Host, Site, until
from workload import Workload

CONTROLLER_PORT = 7817


def program(name: str, script: str) -> str:
    """It runs in the folder `site`, which the site's account may write to."""
    folder = Path("site").resolve()
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    (folder / name).write_text(f"#!/bin/sh\ncd {folder}\n{script}\n")
    (folder / name).chmod(0o755)
    return str(folder / name)


def change_settings(site: Site) -> None:
    prolog = program("prolog", "touch prolog-$SLURMD_NODENAME-$SLURM_JOB_NAME")
    site.login.run("config", "set", f"site.prolog={prolog}", "partitions.batch.nodes=all", "partitions.new.max-time=7")
    site.login.run("config", "set", "--hosts", "node[2-3]", "compute.features=marked")
    check_settings(site, "before")


def check_settings(site: Site, name: str) -> None:
    wanted = ["node1 (null) 7:00", "node2 marked 7:00", "node3 marked 7:00"]
    listing = ["sinfo", "-hN", "-p", "new", "-o", "%N %f %l"]
    until("every node has its settings", lambda: site.login.run(*listing).splitlines() == wanted)
    site.login.run("srun", "-N3", "-p", "new", "-J", f"check-{name}", "true")
    if not all(Path(f"site/prolog-{node.name}-check-{name}").exists() for node in site.nodes):
        raise Failure("a node did not run the cluster's prolog")


def copy_for_openssl(identity: Path, name: str) -> Path:
    """It reads an Ed25519 key only without its public half, which is how RFC 8410 first had it."""

    def shorten(found: re.Match[str]) -> str:
        seed = base64.b64decode(found[2])[16:48]
        return found[1] + base64.b64encode(bytes.fromhex("302e020100300506032b657004220420") + seed).decode() + "\n"

    Path(name).write_text(re.sub(r"(BEGIN PRIVATE KEY-+\n)([^-]+)", shorten, identity.read_text()))
    return Path(name).resolve()


def is_accepted(identity: Path, address: str) -> bool:
    """Whether the controller takes that certificate, or answers it with an alert."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.load_cert_chain(identity)
    with context.wrap_socket(socket.create_connection((address, CONTROLLER_PORT), timeout=3)) as link:
        try:
            link.recv(1)
        except ssl.SSLError as error:
            if "ALERT" not in str(error):
                raise
            return False
        except TimeoutError:
            pass
    return True


def accepted_by_leader(site: Site, identity: Path) -> bool:
    leader = max(site.heads, key=lambda host: host.epoch("controller"))
    probe = ["nsenter", f"--net=/run/netns/{site.login.name}", sys.executable, "-B", __file__, str(identity)]
    return subprocess.check_output([*probe, leader.address], text=True).strip() == "True"


def identities(site: Site) -> list[Path]:
    daemons = [(site.nodes[0], "compute"), (site.login, "gateway"), (site.heads[0], "controller")]
    return [next((host.folder / "state" / daemon).rglob("identity.pem")) for host, daemon in daemons]


def rotate(site: Site) -> list[Path]:
    """Returns copies of the certificates from before, with their keys."""
    old = [copy_for_openssl(path, f"old-{at}.pem") for at, path in enumerate(identities(site))]
    if not accepted_by_leader(site, old[0]):
        raise Failure("a good certificate was refused")
    site.login.run("ca", "rotate")
    check_rotation(site, old)
    return old


def check_rotation(site: Site, old: list[Path]) -> None:
    for identity in old:
        if accepted_by_leader(site, identity):
            raise Failure(f"{identity.name} is still accepted")
    if not accepted_by_leader(site, copy_for_openssl(identities(site)[0], "new.pem")):
        raise Failure("a new certificate was refused")


def power_cycle(node: Host) -> None:
    """The helper's records do not outlast a boot."""
    daemons = list(node.running)
    for daemon in daemons:
        node.stop(daemon, signal.SIGKILL)
    subprocess.run([*node.helper(), "--release-all"], check=True, capture_output=True)
    for daemon in daemons:
        node.start(daemon)


def roll(site: Site, jobs: Workload) -> None:
    """One node at a time, and each stays out of service for as long as its health check fails."""
    reboot = program("reboot", "echo $SLURMD_NODENAME >>asked")
    check = program("check", "test ! -e sick-$SLURMD_NODENAME")
    settings = [f"site.reboot-program={reboot}", f"site.health-check={check}", "site.health-interval=1"]
    site.login.run("config", "set", *settings, "reboot.at-once=1")
    site.login.run("scontrol", "reboot", "ASAP", "nextstate=RESUME", "reason=new kernel", "ALL")
    jobs.end_long_jobs()
    log, nodes = Path("site/asked"), {node.name: node for node in site.nodes}

    def asked() -> list[str]:
        return log.read_text().split() if log.exists() else []

    def see_through(turn: int) -> None:
        until("the next node is told to reboot", lambda: len(asked()) > turn)
        node = nodes[asked()[turn]]
        sick = Path(f"site/sick-{node.name}")
        sick.touch()
        power_cycle(node)
        until("it fails its check", lambda: "Health check" in site.login.run("sinfo", "-hn", node.name, "-o", "%E"))
        jobs.await_run()
        time.sleep(1)
        if len(asked()) != turn + 1 or site.state(node) != "drain":
            raise Failure(f"the roll did not wait for {node.name}: {asked()}")
        sick.unlink()

    for turn in range(len(nodes)):
        see_through(turn)
    for node in site.nodes:
        jobs.await_run("-w", node.name)
    if sorted(asked()) != sorted(nodes):
        raise Failure(f"the nodes did not each reboot once: {asked()}")


if __name__ == "__main__":
    print(is_accepted(Path(sys.argv[1]), sys.argv[2]))
