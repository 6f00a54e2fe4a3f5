//! A job's way through the site's prolog and epilog on this node. It is on disk too, so that each runs once, and the
//! epilog even for a job that the controller has given up.

use model::Job;
use model::environment::{self, Environment, GpuMaker};
use prost::Message;
use wire::{JobKey, JobMishap, SiteReport, from_node, site_report};

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Stage {
    Prolog = 0,
    Steps = 1,
    Epilog = 2,
    Done = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct Passage {
    #[prost(enumeration = "Stage", tag = "1")]
    pub stage: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub environment: Vec<u8>,
    #[prost(string, optional, tag = "3")]
    pub prolog_failure: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub epilog_failure: Option<String>,
    /// The node could start nothing when its prolog failed.
    #[prost(bool, optional, tag = "5")]
    pub is_nodes_fault: Option<bool>,
}

impl Passage {
    pub fn describe(&mut self, job: &Job, cluster: &str, node: &str, gpu_maker: Option<GpuMaker>) {
        let mut variables = Environment::about_job(job, cluster);
        let gpus = job.shares().iter().filter(|share| share.node == node).map(environment::gpus);
        for gpus in gpus.filter(|gpus| !gpus.is_empty()) {
            let list = gpus.iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",");
            variables.set("SLURM_JOB_GPUS", list);
            if let Some(maker) = gpu_maker {
                variables.show_gpus(&gpus, maker);
            }
        }
        self.environment = variables.to_bytes();
    }

    pub fn mishaps(&self, JobKey { job, attempt }: JobKey) -> impl Iterator<Item = from_node::Kind> {
        let mishap = |cause: &Option<String>, is_nodes_fault| {
            cause.clone().map(|cause| JobMishap { job, attempt, cause, is_nodes_fault })
        };
        let prolog = mishap(&self.prolog_failure, self.is_nodes_fault).map(site_report::Kind::PrologFailed);
        let epilog = mishap(&self.epilog_failure, None).map(site_report::Kind::EpilogFailed);
        prolog.into_iter().chain(epilog).map(|kind| from_node::Kind::Site(SiteReport { kind: Some(kind) }))
    }
}
