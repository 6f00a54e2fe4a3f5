//! An HPC workload manager that speaks Slurm's commands.
