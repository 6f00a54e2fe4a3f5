"""dask-jobqueue: two worker jobs share a sum, and closing the cluster cancels them."""

import os
import subprocess
import tempfile
import time

from dask_jobqueue import SLURMCluster
from distributed import Client


def main() -> None:
    folder = os.path.abspath(tempfile.mkdtemp(prefix="dask-", dir="."))
    name = os.path.basename(folder)
    with (
        SLURMCluster(
            cores=1,
            processes=1,
            memory="500MB",
            walltime="00:05:00",
            job_name=name,
            log_directory=folder,
            local_directory=folder,
            nanny=False,
            scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=60)
        parts = client.map(lambda k: sum(range(k * 1000, (k + 1) * 1000)), range(20))
        assert client.submit(sum, parts).result(timeout=30) == sum(range(20000))
        ids = set(client.run(lambda: os.environ["SLURM_JOB_ID"]).values())
        assert len(ids) == 2, ids
    for job_id in ids:  # dask asks for %J, which is the bare job id in a batch script
        assert os.path.exists(f"{folder}/{name}-{job_id}.err"), os.listdir(folder)
    deadline = time.monotonic() + 40
    while subprocess.check_output(["squeue", "-h", "-n", name]).strip():
        assert time.monotonic() < deadline, "worker jobs outlived the cluster"
        time.sleep(1)


if __name__ == "__main__":
    main()
