//! The domain's types and Slurm's grammars.
