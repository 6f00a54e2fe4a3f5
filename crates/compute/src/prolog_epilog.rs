//! How far a job has got through the site's prolog and epilog on this node. It is saved, so that each runs once, and
//! the epilog even for a job that the controller has given up.

use launch::{FromNode, JobKey, ProgramFailure, ProgramReport};
use model::environment::{Environment, GpuMaker, GpuView};
use model::{Inventory, JobContext};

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
    /// Sets the variables that the two programs get. They run outside the job's cgroup, and find all of the GPUs.
    pub fn set_environment(
        &mut self,
        job: &JobContext,
        cluster: &str,
        node: &str,
        inventory: &Inventory,
        gpu_maker: Option<GpuMaker>,
    ) {
        let mut variables = Environment::about_job(job, cluster);
        if let Some(on_node) = job.allocation.on(node) {
            let gpus = variables.show_job_gpus(on_node, inventory);
            if let Some(maker) = gpu_maker.filter(|_| !gpus.is_empty()) {
                variables.show_gpus(&gpus, GpuView { maker, inventory, confined_to: None });
            }
        }
        self.environment = variables.to_bytes();
    }

    /// The reports of its failures so far, the prolog's first.
    pub fn failures(&self, key: JobKey) -> Vec<FromNode> {
        let failure = |cause: &str, is_nodes_fault| ProgramFailure {
            job: key.job,
            attempt: key.attempt,
            cause: cause.to_owned(),
            is_nodes_fault,
        };
        let mut reports = Vec::new();
        if let Some(cause) = &self.prolog_failure {
            reports.push(FromNode::Program(ProgramReport::PrologFailed(failure(cause, self.is_nodes_fault))));
        }
        if let Some(cause) = &self.epilog_failure {
            reports.push(FromNode::Program(ProgramReport::EpilogFailed(failure(cause, false))));
        }
        reports
    }
}
