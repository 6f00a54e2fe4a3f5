"""Snakemake: a three-rule workflow, with one job that fails once and is retried."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.chdir(tempfile.mkdtemp(prefix="snakemake-", dir="."))
Path("Snakefile").write_text("""
rule total:
    input: expand("sum.{n}", n=[10, 20])
    output: "total"
    shell: "cat {input} > {output}; echo $SLURM_JOB_ID >> ids"

rule add:
    input: "seq.{n}"
    output: "sum.{n}"
    threads: 2
    shell: "test $SLURM_CPUS_PER_TASK = 2; expr $(sed '1!s/^/+ /' {input}) > {output}; echo $SLURM_JOB_ID >> ids"

rule numbers:
    output: "seq.{n}"
    retries: 1
    shell: "if [ {wildcards.n} = 20 ] && mkdir failed-once; then exit 3; fi; seq {wildcards.n} > {output}; echo $SLURM_JOB_ID >> ids"
""")
subprocess.run(
    [
        sys.executable,
        "-m",
        "snakemake",
        "--executor",
        "slurm",
        "--jobs",
        "4",
        "--cores",
        "4",
        "--scheduler",
        "greedy",
        "--default-resources",
        "mem_mb=300",
        "runtime=5",
        "--slurm-init-seconds-before-status-checks",
        "2",
        "--seconds-between-status-checks",
        "2",
    ],
    check=True,
    timeout=110,
    env={**os.environ, "XDG_CACHE_HOME": os.path.abspath("cache")},
)
assert Path("total").read_text().split() == ["55", "210"]
assert Path("failed-once").is_dir()
assert len(set(Path("ids").read_text().split())) == 5, "each rule instance should be its own Slurm job"
