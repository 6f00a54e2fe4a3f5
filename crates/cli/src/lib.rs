//! Slurm's commands and our own.
