"""A site of several hosts, each a network namespace on one bridge, with daemons that joined by tokens."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

DATABASE = Path(__file__).resolve().parent.parent / "lab" / "database"
NODE_TIMEOUT = 25


class Failure(Exception):
    pass


def sh(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def until(what: str, holds: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"it never came about that {what}")
        time.sleep(0.1)


class Host:
    def __init__(self, name: str, number: int, root: Path, programs: Path) -> None:
        self.name, self.address, self.folder, self.programs = name, f"10.9.0.{number}", root / name, programs
        self.commands: dict[str, list[str]] = {}
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        (self.folder / "run").mkdir(parents=True)
        sh(f"""ip netns add {name}
            ip link add {name} type veth peer name eth0 netns {name}
            ip link set {name} master switch up
            ip -n {name} address add {self.address}/24 dev eth0
            ip -n {name} link set eth0 up
            ip -n {name} link set lo up""")

    def install(self, daemons: list[str], settings: dict[str, str]) -> None:
        here = {"compute.cpus": "6", "compute.memory": "6000", "compute.bind-cpus": "false"}
        (self.folder / "stokehold.yaml").write_text(json.dumps(here | {"compute.gres": "none"} | settings))
        gateway = f"{self.folder}/run/gateway.sock"
        more = {
            "gateway": f"--socket {gateway}",
            "compute": f"--helper helper.sock --socket {self.folder}/run/compute.sock --gateway-socket {gateway}",
        }
        for daemon in daemons:
            options = f"{daemon} --config stokehold.yaml --state state/{daemon} {more.get(daemon, '')}"
            self.commands[daemon] = [f"{self.programs}/stokehold-daemon", *options.split()]
            if daemon == "helper":
                step = ["--step", f"{self.programs}/stokehold-step"]
                self.commands[daemon] = [*self.helper(), *step, "--listen", "helper.sock", "--allow-system-users"]
            self.start(daemon)

    def helper(self) -> list[str]:
        return [f"{self.programs}/stokehold-helper", "--run", f"{self.folder}/helper", "--work", f"{self.folder}/work"]

    def start(self, daemon: str) -> None:
        with (self.folder / f"{daemon}.log").open("a") as log:
            command = ["nsenter", f"--net=/run/netns/{self.name}", "unshare", "--uts", "sh", "-c"]
            command += ['hostname "$0" && exec "$@"', self.name, *self.commands[daemon]]
            self.running[daemon] = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stderr=log)

    def stop(self, daemon: str, how: signal.Signals = signal.SIGKILL) -> None:
        process = self.running.pop(daemon)
        process.send_signal(how)
        process.wait()

    def signal(self, daemon: str, how: signal.Signals) -> None:
        """Its children too: PostgreSQL has one for each connection."""
        pid = self.running[daemon].pid
        os.kill(pid, how)
        for child in subprocess.run(["pgrep", "-P", str(pid)], check=False, capture_output=True).stdout.split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), how)

    def plug(self, is_plugged: bool) -> None:
        """The host itself sees no change: its packets just go nowhere."""
        sh(f"ip link set {self.name} {'master switch' if is_plugged else 'nomaster'}")

    def block(self, others: list["Host"], is_blocked: bool) -> None:
        """It reaches every host but these."""
        for other in others:
            sh(f"ip -n {self.name} route {'add' if is_blocked else 'delete'} blackhole {other.address}")

    def log(self, daemon: str) -> str:
        return (self.folder / f"{daemon}.log").read_text(errors="replace")

    def epoch(self, daemon: str) -> int:
        """Of its last spell as the leader."""
        return max(
            map(int, re.findall(r"(?:listening|keeping the accounts).* epoch=(\d+)", self.log(daemon))), default=0
        )

    def spawn(self, *words: str, patience: int = 120) -> subprocess.Popen[str]:
        """One of the commands, as root."""
        environment = {"PATH": "/usr/bin:/bin", "STOKEHOLD_SOCKET": f"{self.folder}/run/gateway.sock"}
        return subprocess.Popen(
            ["nsenter", f"--net=/run/netns/{self.name}", self.programs / "stokehold", *words],
            env=environment | {"STOKEHOLD_TIMEOUT": str(patience)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *words: str, patience: int = 120) -> str:
        command = self.spawn(*words, patience=patience)
        output, said = command.communicate()
        if command.returncode != 0:
            raise Failure(f"{words[0]} on {self.name}: {said.strip()}")
        return output.strip()

    def answers(self, *words: str, patience: int = 2) -> bool:
        try:
            self.run(*words, patience=patience)
        except Failure:
            return False
        return True


class Site:
    def __init__(self, server: str, root: Path, programs: Path) -> None:
        sh("mount -t tmpfs tmpfs /run; ip link add switch type bridge; ip link set switch up")
        names = ["sql", "head1", "head2", "books1", "books2", "login", "node1", "node2", "node3"]
        self.hosts = [Host(name, number, root, programs) for number, name in enumerate(names, 1)]
        self.server, self.sql, self.login = server, self.hosts[0], self.hosts[5]
        self.accounts: dict[str, str] = {}
        self.heads, self.books, self.nodes = self.hosts[1:3], self.hosts[3:5], self.hosts[6:]

    def start(self) -> None:
        sql, (head, standby) = self.sql, self.heads
        sh(f"""cd {sql.folder}; exec 2>openssl.log
            new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
            $new -subj /CN=authority -keyout ca.key -out ca.pem
            $new -subj /CN=sql -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \\
                -addext subjectAltName=IP:{sql.address} -addext basicConstraints=CA:FALSE""")
        sql.commands["sql"] = [str(DATABASE), "run", self.server, str(sql.folder), sql.address, "4000"]
        sql.commands["sql"] += ["cert.pem", "key.pem"]
        sql.start("sql")
        ready = [str(DATABASE), "ready", self.server, str(sql.folder)]
        until("the database answers", lambda: subprocess.run(ready, check=False).returncode == 0)
        url = f"{self.server}://stokehold@{sql.address}:4000/stokehold?ssl-ca={sql.folder}/ca.pem"
        password = sql.folder / "password"
        journal = {"controller.database": url, "controller.database-password-file": str(password)}
        journal |= {"snap.mode": "controller", "controller.node-timeout": str(NODE_TIMEOUT)}
        accounts = {"dbd.database": url, "dbd.database-password": password.read_text().removesuffix("\n")}
        self.accounts = accounts
        head.install(["controller", "gateway"], journal)
        until("the first controller leads", lambda: head.answers("squeue"))

        def joining(role: str) -> dict[str, str]:
            return {"snap.mode": role, "join": head.run("token", "--role", role)}

        standby.install(["controller", "gateway"], journal | joining("controller"))
        self.login.install(["helper", "gateway", "compute"], joining("login"))
        for host in self.books:
            host.install(["dbd"], accounts | joining("dbd"))
        for host in self.nodes:
            host.install(["helper", "gateway", "compute"], joining("compute"))
        until("the second controller stands by", lambda: "head1 leads" in standby.log("controller"))
        until("a dbd stands by", lambda: any(" leads" in host.log("dbd") for host in self.books))
        until("the login host is served", lambda: self.login.answers("sacct"))
        until("the login host takes outputs", lambda: "connected to the controller" in self.login.log("compute"))
        until("the nodes are up", lambda: [self.state(node) for node in self.nodes] == ["idle"] * 3)

    def state(self, node: Host) -> str:
        return self.login.run("sinfo", "-h", "-n", node.name, "-o", "%t")

    def halt(self, host: Host) -> None:
        for daemon in list(host.running):
            host.signal(daemon, signal.SIGCONT)
            host.stop(daemon, signal.SIGQUIT if (daemon, self.server) == ("sql", "postgres") else signal.SIGKILL)

    def close(self) -> None:
        for host in reversed(self.hosts):
            self.halt(host)
            if "helper" in host.commands:
                subprocess.run([*host.helper(), "--release-all"], check=False, capture_output=True)
