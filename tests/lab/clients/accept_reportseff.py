"""reportseff: time, CPU and memory efficiency of a finished job. Needs usage sampling."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.chdir(tempfile.mkdtemp(prefix="reportseff-", dir="."))
Path("job.sh").write_text(f"""#!{sys.executable}
import time
ballast = b"x" * (200 << 20)
while time.process_time() < 3:
    pass
time.sleep(3)
""")
job_id = (
    subprocess.check_output(
        ["sbatch", "--parsable", "--wait", "--mem=400M", "--time=2", "--acctg-freq=task=1", "job.sh"],
        text=True,
        timeout=80,
    )
    .strip()
    .split(";")[0]
)


def report(*args: str) -> list[dict[str, str]]:
    out = subprocess.check_output(
        [sys.executable, str(Path(sys.executable).with_name("reportseff")), "--parsable", *args], text=True
    )
    print(out)
    header, *rows = [line.split("|") for line in out.strip().splitlines()] or [[]]
    return [dict(zip(header, row)) for row in rows]


deadline = time.monotonic() + 20
while [row["State"] for row in report(job_id)] != ["COMPLETED"]:
    assert time.monotonic() < deadline, "accounting never showed the job as completed"
    time.sleep(1)
(row,) = report("--format", "JobID,State,TimeEff,CPUEff,MemEff", job_id)
assert 4 <= float(row["TimeEff"]) <= 50, row
assert 2 <= float(row["CPUEff"]) <= 75, row
assert 48 <= float(row["MemEff"]) <= 70, row
assert [r["State"] for r in report()] == ["COMPLETED"], "lookup by slurm-ID.out file name"
assert job_id in [r["JobID"] for r in report("--user", str(os.getuid()), "--since", "h=1", "--state", "CD")]
