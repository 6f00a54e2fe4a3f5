"""PSI/J: two tasks under srun, a job that fails, one that is cancelled, and listing and attaching."""

from datetime import timedelta
from pathlib import Path

from psij import Job, JobAttributes, JobExecutor, JobSpec, JobState, JobStatus, ResourceSpecV1
from psij.executors.batch.slurm import SlurmExecutorConfig

HERE = Path.cwd()


def executor() -> JobExecutor:
    config = SlurmExecutorConfig(
        work_directory=HERE / "psij",
        queue_polling_interval=1,
        initial_queue_polling_delay=0,
        queue_polling_error_threshold=1,
    )
    return JobExecutor.get_instance("slurm", config=config)


def submit(name: str, script: str, tasks: int = 1) -> Job:
    spec = JobSpec(
        executable="/bin/bash",
        arguments=["-c", script],
        directory=HERE,
        stdout_path=HERE / f"{name}.out",
        launcher="srun",
        resources=ResourceSpecV1(node_count=1, processes_per_node=tasks, memory=200 << 20),
        attributes=JobAttributes(duration=timedelta(minutes=2)),
    )
    job = Job(spec)
    slurm.submit(job)
    return job


def reach(job: Job, wanted: JobState) -> JobStatus:
    status = job.wait(timeout=timedelta(seconds=40), target_states=[wanted])
    assert status is not None and status.state == wanted, f"job {job.native_id} is {job.status}, wanted {wanted}"
    return status


slurm = executor()
good = submit("good", "printenv SLURM_PROCID; cat $PSIJ_NODEFILE >nodes", tasks=2)
bad = submit("bad", "exit 3")
doomed = submit("doomed", "sleep 300")

assert reach(good, JobState.COMPLETED).exit_code == 0
assert sorted((HERE / "good.out").read_text().split()) == ["0", "1"]
assert len(set((HERE / "nodes").read_text().split())) == 1
assert reach(bad, JobState.FAILED).exit_code == 3

reach(doomed, JobState.ACTIVE)
assert doomed.native_id is not None and doomed.native_id in slurm.list()
# An executor that did not cancel the job can learn of that only from squeue.
twin = Job()
executor().attach(twin, doomed.native_id)
reach(twin, JobState.ACTIVE)
doomed.cancel()
reach(doomed, JobState.CANCELED)
reach(twin, JobState.CANCELED)
