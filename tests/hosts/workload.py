"""The jobs that run through the faults, and the audit of what became of them."""

import collections
import os
import threading
import time
from pathlib import Path

from site_under_test import Failure, Site, until

WAIT = "until [ -e stop ]; do sleep 0.5; done"


class HeldJob:
    """A job whose input is in the spool alone."""

    def __init__(self, site: Site, name: str) -> None:
        self.login, self.output = site.login, Path(f"{name}.out")
        self.content = os.urandom(1_500_000)
        Path(name).write_bytes(self.content)
        words = ["--parsable", "-H", "-J", "files", f"--transfer-input={name}", "-o", str(self.output)]
        self.job = self.login.run("sbatch", *words, "--wrap", f"cat {name}")
        Path(name).unlink()

    def run(self) -> None:
        self.login.run("scontrol", "release", self.job)
        until("the held job has ended", lambda: self.job not in self.login.run("squeue", "-ho", "%i").split())
        if not self.output.exists() or self.output.read_bytes() != self.content:
            raise Failure(f"the held job did not return its input: {self.login.run('why', self.job)}")


class Workload:
    """A stream of short jobs, a long one on each node, and an srun whose output must arrive whole."""

    def __init__(self, site: Site) -> None:
        self.login, self.lock = site.login, threading.Lock()
        self.acknowledged: dict[int, str] = {}
        self.refused: list[str] = []
        self.submitted = 0
        # No node is lost under a job with a higher number.
        self.calm_from = 0
        self.stopping = threading.Event()
        self.steady = [self.submit(WAIT, "--no-requeue", "-w", node.name) for node in site.nodes[:2]]
        self.doomed = self.submit(WAIT, "-w", site.nodes[2].name)
        count = "i=0; until [ -e stop ]; do i=$((i + 1)); echo $i; sleep 0.5; done; echo $i >counted$SLURM_PROCID"
        self.srun = self.login.spawn("srun", "-l", "-J", "counter", "-N2", "-w", "node1,node2", "sh", "-c", count)
        until("the long jobs run", lambda: len(self.login.run("squeue", "-h", "-t", "R").splitlines()) == 4)
        self.stream = threading.Thread(target=self.flow, daemon=True)
        self.stream.start()

    def submit(self, work: str, *options: str) -> int:
        """Returns the job's number, which is in its name and decides its exit status."""
        with self.lock:
            self.submitted += 1
            number = self.submitted
        script = f"echo {number} $SLURM_JOB_ID ${{SLURM_RESTART_COUNT:-0}} >>ran; {work}; exit {number % 2 * 3}"
        words = ["--parsable", "-J", f"n{number}", "-o", "/dev/null", *options, "--wrap", script]
        self.acknowledged[number] = self.login.run("sbatch", *words)
        return number

    def flow(self) -> None:
        while not self.stopping.is_set():
            try:
                self.submit("sleep 0.3")
            except Failure as failure:
                self.refused.append(str(failure))
            time.sleep(0.15)

    def runs(self) -> list[tuple[int, str, int]]:
        lines = (line.split() for line in Path("ran").read_text().splitlines())
        return [(int(number), job, int(attempt)) for number, job, attempt in lines]

    def await_run(self, *options: str) -> None:
        """Until a new job has been acknowledged and has started."""
        number = self.submit("true", *options)
        until(f"job n{number} runs", lambda: any(run[0] == number for run in self.runs()))

    def end_long_jobs(self) -> None:
        Path("stop").touch()

    def finish(self) -> dict[str, list[object]]:
        """Each kind of fault, with its instances."""
        self.stopping.set()
        self.stream.join()
        self.end_long_jobs()
        output, said = self.srun.communicate(timeout=60)
        until("the queue is empty", lambda: not self.login.run("squeue", "-h"))
        runs, jobs = self.runs(), self.acknowledged
        attempts = collections.Counter(number for number, _, _ in runs)
        fields = "JobName,JobID,State,ExitCode"
        rows = self.login.run("sacct", "-XnP", "-S", "now-1hour", "-o", fields).splitlines()
        rows = [row for row in rows if not row.startswith(("counter|", "files|", "check-"))]
        expected = [f"n{number}|{job}|{('COMPLETED|0:0', 'FAILED|3:0')[number % 2]}" for number, job in jobs.items()]
        every = self.login.run("sacct", "-XDnP", "-S", "now-1hour", "-o", "JobID").split()
        recorded = collections.Counter(every)

        def is_whole(rank: int) -> bool:
            last, prefix = Path(f"counted{rank}"), f"{rank}: "
            lines = [line.removeprefix(prefix) for line in output.splitlines() if line.startswith(prefix)]
            return last.exists() and lines == [str(line + 1) for line in range(int(last.read_text()))]

        return {
            "submissions failed": [*self.refused],
            "never ran": [job for number, job in jobs.items() if not attempts[number]],
            "attempts ran twice": [run for run, count in collections.Counter(runs).items() if count > 1],
            "ran under another id": [run for run in runs if jobs.get(run[0]) != run[1]],
            "ids reused": [job for job, count in collections.Counter(jobs.values()).items() if count > 1],
            "wrong, missing or extra in sacct": [*sorted(set(rows) ^ set(expected))],
            "attempts missing in sacct": [run for run in runs if run[2] >= recorded[run[1]]],
            "requeued under administration": [run for run in runs if run[0] > self.calm_from and run[2] > 0],
            "long jobs disturbed": [jobs[number] for number in self.steady if recorded[jobs[number]] != 1],
            "not requeued from a lost node": [jobs[self.doomed]] if attempts[self.doomed] != 2 else [],
            "srun broken": [] if self.srun.returncode == 0 and is_whole(0) and is_whole(1) else [said],
        }
