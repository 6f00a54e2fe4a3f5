"""Loses the controllers, the dbds and the database server, and rebuilds the pool on one host from a backup alone."""

import shutil

from site_under_test import NODE_TIMEOUT, Failure, Site, until
from workload import HeldJob


def rebuild(site: Site) -> None:
    head, standby = site.heads
    held = HeldJob(site, "through-the-backup")
    history = ["sacct", "-XnP", "-S", "now-1hour", "-o", "JobID,State"]
    accounted = site.login.run(*history)
    backup = str(site.login.folder / "backup")
    source = ["--state", f"{standby.folder}/state", "--config", f"{standby.folder}/stokehold.yaml"]
    standby.run("backup", backup, *source, *(f"--set={key}={value}" for key, value in site.accounts.items()))
    survivors = [site.login, *site.nodes]
    joins = [host.log(daemon).count("joined the cluster") for host in survivors for daemon in host.running]

    for host in [*site.heads, *site.books, site.sql]:
        site.halt(host)
    shutil.rmtree(head.folder / "state")
    (head.folder / "stokehold.yaml").unlink()
    head.run("restore", backup, "--state", f"{head.folder}/state", "--config", f"{head.folder}/stokehold.yaml")
    head.commands["dbd"] = [*site.books[0].commands["dbd"], "--set", "snap.mode=controller,dbd"]
    for daemon in ["controller", "gateway", "dbd"]:
        head.start(daemon)

    until("the login host is served", lambda: site.login.answers("sacct"))
    until("the nodes are back", lambda: [site.state(node) for node in site.nodes] == ["idle"] * 3)
    if site.login.run(*history) != accounted:
        raise Failure("the accounts are not those of the backup")
    settings = [line.split() for line in site.login.run("scontrol", "show", "config").splitlines()]
    if ["SlurmdTimeout", "=", str(NODE_TIMEOUT), "sec"] not in settings:
        raise Failure("the settings are not those of the backup")
    held.run()
    if site.login.run("srun", "-N3", "printenv", "SLURM_LAUNCH_NODE_IPADDR").split() != [site.login.address] * 3:
        raise Failure("the tasks were not told the address of srun's host")
    if joins != [host.log(daemon).count("joined the cluster") for host in survivors for daemon in host.running]:
        raise Failure("a host joined again")
