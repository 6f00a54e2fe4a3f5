"""Parsl: a block of workers under srun runs apps, a block that fails is seen to, and scaling in cancels."""

import os
import subprocess
import sys
import time

import parsl
from parsl.config import Config
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.launchers import SimpleLauncher, SrunLauncher
from parsl.providers import SlurmProvider

# Parsl starts its interchange and its workers by name.
os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)


def square(n: int) -> tuple[int, str]:
    import os

    if n == 2:
        raise ValueError("two is refused")
    return n * n, os.environ["SLURM_JOB_ID"]


def provider(launcher: object) -> SlurmProvider:
    return SlurmProvider(
        cores_per_node=1, mem_per_node=1, walltime="00:05:00", exclusive=False, max_blocks=1, launcher=launcher
    )


def wait_for(blocks: SlurmProvider, job: str, wanted: JobState) -> None:
    deadline = time.monotonic() + 40
    while (state := blocks.status([job])[0].state) != wanted:
        assert time.monotonic() < deadline, f"job {job} is {state}, wanted {wanted}"
        time.sleep(0.2)


def run_apps() -> None:
    blocks = provider(SrunLauncher())
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=blocks)
    with parsl.load(Config(executors=[executor], usage_tracking=0, strategy_period=0.5)):
        futures = [parsl.python_app(square)(n) for n in range(4)]
        assert "two is refused" in str(futures.pop(2).exception(timeout=90))
        results = [future.result(timeout=30) for future in futures]
        (job,) = blocks.resources
        assert results == [(0, job), (1, job), (9, job)], results
        wait_for(blocks, job, JobState.RUNNING)
    deadline = time.monotonic() + 40
    while subprocess.check_output(["squeue", "-h", "-j", job]).strip():
        assert time.monotonic() < deadline, "the block outlived Parsl"
        time.sleep(0.2)
    assert subprocess.check_output(["sacct", "-nXP", "-o", "State", "-j", job]).startswith(b"CANCELLED")


def follow(command: str, wanted: JobState) -> None:
    """A provider for each job, as one calls a job that has failed complete while it still has others."""
    blocks = provider(SimpleLauncher())
    blocks.script_dir = os.getcwd()
    assert blocks._cmd.startswith("sacct"), "Parsl found no accounting, and fell back on squeue"
    job = blocks.submit(command, 1)
    if wanted == JobState.CANCELLED:
        wait_for(blocks, job, JobState.RUNNING)
        subprocess.check_call(["scancel", job])
    wait_for(blocks, job, wanted)


if __name__ == "__main__":
    run_apps()
    follow("true", JobState.COMPLETED)
    follow("exit 3", JobState.FAILED)
    follow("sleep 300", JobState.CANCELLED)
