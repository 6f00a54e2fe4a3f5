"""submitit: an array with one failing task, a cancel, and a time limit that requeues."""

import tempfile
import time
from typing import Any

import submitit


def square(n: int) -> tuple[int, str | None]:
    if n == 2:
        raise ValueError("two is refused")
    return n * n, submitit.JobEnvironment().array_task_id


class Resumable:
    """Sleeps into its time limit on the first run; the checkpoint makes the second return."""

    def __call__(self, resumed: bool) -> tuple[bool, str]:
        if not resumed:
            time.sleep(300)
        return resumed, submitit.JobEnvironment().job_id

    def checkpoint(self, resumed: bool) -> object:
        return submitit.helpers.DelayedSubmission(self, True)


def wait_for(job: submitit.Job[Any], states: set[str], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        state = job.watcher.get_state(job.job_id, mode="force")
        if state.split()[0] in states:
            return
        assert time.monotonic() < deadline, f"job {job.job_id} is {state}, wanted {states}"
        time.sleep(1)


executor = submitit.AutoExecutor(folder=tempfile.mkdtemp(prefix="submitit-", dir="."), cluster="slurm")
executor.update_parameters(timeout_min=1, mem_gb=0.25, slurm_signal_delay_s=20, slurm_array_parallelism=2)
resumable = executor.submit(Resumable(), False)
executor.update_parameters(timeout_min=5)
tasks = executor.map_array(square, range(4))
doomed = executor.submit(time.sleep, 300)
try:
    doomed.cancel()
    for n, task in enumerate(tasks):
        wait_for(task, {"FAILED" if n == 2 else "COMPLETED"}, 45)
        if n == 2:
            assert "two is refused" in str(task.exception())
        else:
            assert task.result() == (n * n, str(n))

    deadline = time.monotonic() + 95
    while not resumable.paths.result_pickle.exists():
        assert time.monotonic() < deadline, "the job was not signalled, requeued and run again"
        time.sleep(1)
    assert resumable.result() == (True, resumable.job_id)
    assert "this job is timed-out" in resumable.stdout() + resumable.stderr(), "first run's log was lost"
    wait_for(resumable, {"COMPLETED"}, 20)
    wait_for(doomed, {"CANCELLED"}, 20)
except BaseException:
    for job in [resumable, doomed, *tasks]:
        job.cancel(check=False)
    raise
