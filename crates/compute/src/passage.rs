//! A job's way through the site's prolog and epilog on this node. It is on disk too, so that each runs once, and the
//! epilog even for a job that the controller has given up.

use launch::{FromNode, JobKey, ProgramFailure, ProgramReport};
use model::JobContext;
use model::environment::{self, Environment, GpuMaker};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Prolog,
    Steps,
    Epilog,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PrologEpilog {
    pub stage: Stage,
    pub environment: Vec<u8>,
    pub prolog_failure: Option<String>,
    pub epilog_failure: Option<String>,
    /// The node could start nothing when its prolog failed.
    pub is_nodes_fault: bool,
}

proto::enumeration!(Stage = proto::schema::prolog_epilog::Stage { Prolog, Steps, Epilog, Done });
proto::message!(PrologEpilog { stage, environment, prolog_failure, epilog_failure, is_nodes_fault });

impl PrologEpilog {
    pub fn describe(&mut self, job: &JobContext, cluster: &str, node: &str, gpu_maker: Option<GpuMaker>) {
        let mut variables = Environment::about_job(job, cluster);
        let gpus = job.allocation.nodes.iter().filter(|share| share.node == node).map(environment::gpus);
        for gpus in gpus.filter(|gpus| !gpus.is_empty()) {
            let list = gpus.iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",");
            variables.set("SLURM_JOB_GPUS", list);
            if let Some(maker) = gpu_maker {
                variables.show_gpus(&gpus, maker);
            }
        }
        self.environment = variables.to_bytes();
    }

    pub fn mishaps(&self, JobKey { job, attempt }: JobKey) -> impl Iterator<Item = FromNode> {
        let mishap = |cause: &Option<String>, is_nodes_fault| {
            cause.clone().map(|cause| ProgramFailure { job, attempt, cause, is_nodes_fault })
        };
        let prolog = mishap(&self.prolog_failure, self.is_nodes_fault).map(ProgramReport::PrologFailed);
        let epilog = mishap(&self.epilog_failure, false).map(ProgramReport::EpilogFailed);
        prolog.into_iter().chain(epilog).map(FromNode::Program)
    }
}
