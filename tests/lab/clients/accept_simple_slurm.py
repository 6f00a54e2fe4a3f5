"""simple-slurm: jobs that follow an array and a failure, srun on its own, the queue as CSV, and cancelling."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from simple_slurm import Slurm


def job(**options: object) -> Slurm:
    return Slurm(mem="100M", time=timedelta(minutes=2), **options)


def wait_for(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 40
    while not holds():
        assert time.monotonic() < deadline, f"never held: {what}"
        time.sleep(0.2)


def queue() -> dict[int, dict[str, str]]:
    slurm.squeue.update_squeue()
    return dict(slurm.squeue.get_filtered_jobs("simple-"))


slurm = Slurm()
array = job(array=range(1, 4), output="part%a.txt").sbatch("echo", Slurm.SLURM_ARRAY_TASK_ID)
job(dependency={"afterok": array}, output="all.txt").sbatch("cat part?.txt; touch gathered")
bad = job().sbatch("exit 3")
job(dependency={"afternotok": bad}).sbatch("touch rescued")
wait_for("both followers ran", lambda: Path("gathered").exists() and Path("rescued").exists())
assert Path("all.txt").read_text().split() == ["1", "2", "3"]

assert Slurm(mem="100M", ntasks=2, output="rank%t.txt").srun("printenv SLURM_PROCID") == 0
assert [Path(f"rank{rank}.txt").read_text() for rank in (0, 1)] == ["0\n", "1\n"]

later = job(job_name="simple-later", begin="now+1hour").sbatch("true")
doomed = job(job_name="simple-doomed").sbatch("touch started; sleep 300")
wait_for("the job started", Path("started").exists)
rows = queue()
assert {key: row["ST"] for key, row in rows.items()} == {later: "PD", doomed: "R"}, rows
assert (rows[later]["NODELIST(REASON)"], rows[later]["MIN_MEMORY"]) == ("(BeginTime)", "100M"), rows

slurm.scancel.cancel_job(later)
assert later not in queue()
slurm.scancel.cancel_job(doomed)
# scancel waits only a moment for the job's processes to go, which a loaded machine may overrun.
assert queue().get(doomed, {"ST": "CG"})["ST"] == "CG"
wait_for("the job left the queue", lambda: not queue())
