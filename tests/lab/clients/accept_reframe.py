"""ReFrame: a two-task test and a flexible one, with the sacct and the squeue back ends."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.chdir(tempfile.mkdtemp(prefix="reframe-", dir="."))
Path("site.py").write_text(
    "site_configuration = "
    + repr(
        {
            "systems": [
                {
                    "name": "cluster",
                    "hostnames": [".*"],
                    "partitions": [
                        {"name": backend, "scheduler": backend, "launcher": "srun", "environs": ["builtin"]}
                        for backend in ("slurm", "squeue")
                    ],
                }
            ],
        }
    )
)
Path("checks.py").write_text("""
import reframe as rfm
import reframe.utility.sanity as sn

@rfm.simple_test
class Ranks(rfm.RunOnlyRegressionTest):
    tasks = parameter([2, 0])  # 0 makes ReFrame ask scontrol how many nodes there are
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "printenv SLURM_PROCID"
    time_limit = "2m"

    @run_after("init")
    def size(self):
        self.num_tasks = self.tasks
        self.num_tasks_per_node = self.tasks or 1

    @sanity_function
    def every_rank_ran(self):
        ranks = sn.sorted(sn.extractall(r"^(\\d+)$", self.stdout, 1, int))
        return sn.assert_eq(ranks, list(range(self.job.num_tasks)))
""")
subprocess.run(
    [
        sys.executable,
        str(Path(sys.executable).with_name("reframe")),
        "-C",
        "site.py",
        "-c",
        "checks.py",
        "--system",
        "cluster",
        "--flex-alloc-nodes",
        "all",
        "--report-file",
        "report.json",
        "--run",
    ],
    check=True,
    timeout=110,
    env={**os.environ, "HOME": os.getcwd()},
)
cases = json.loads(Path("report.json").read_text())["runs"][0]["testcases"]
results = [case["result"] for case in cases]
assert results == ["pass"] * 4, results
for case in cases:
    if case["scheduler"] == "slurm":
        assert case["job_exitcode"] == 0 and case["job_nodelist"], case["name"]
