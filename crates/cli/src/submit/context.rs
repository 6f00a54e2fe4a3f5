//! What a job or step takes over from the process that submits it.

use std::path::PathBuf;

use model::{Payload, SoftLimit, Text, limits};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::stat::{Mode, umask};

use super::Front;
use super::error::SubmitError;
use super::export::{self, Export};
use super::options::Options;
use crate::{Error, names};

pub const LIMITS: [(&str, Resource); 10] = [
    ("AS", Resource::RLIMIT_AS),
    ("CORE", Resource::RLIMIT_CORE),
    ("CPU", Resource::RLIMIT_CPU),
    ("DATA", Resource::RLIMIT_DATA),
    ("FSIZE", Resource::RLIMIT_FSIZE),
    ("MEMLOCK", Resource::RLIMIT_MEMLOCK),
    ("NOFILE", Resource::RLIMIT_NOFILE),
    ("NPROC", Resource::RLIMIT_NPROC),
    ("RSS", Resource::RLIMIT_RSS),
    ("STACK", Resource::RLIMIT_STACK),
];

pub fn current_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(|error| Error::from(SubmitError::NoCurrentFolder { cause: error }))
}

/// Absolute, and without `.` parts.
pub fn absolute(path: &Text) -> Result<Text, Error> {
    let base = if path.as_path().is_absolute() { PathBuf::new() } else { current_folder()? };
    Ok(base.join(path.as_path()).components().collect::<PathBuf>().into())
}

pub fn submit_line(front: Front, words: &[Text]) -> Text {
    let words: Vec<&[u8]> = [front.name().as_bytes()].into_iter().chain(words.iter().map(Text::as_bytes)).collect();
    Text(words.join(&b' ')).clipped(limits::SUBMIT_LINE_BYTES)
}

/// A file's or program's own name, for a job or step that was given none.
pub fn name_after(path: &Text) -> Text {
    path.as_path().file_name().map_or_else(|| path.clone(), Text::from).clipped(limits::NAME_BYTES)
}

fn own_umask() -> u32 {
    let chosen = std::env::var("SLURM_UMASK").ok().and_then(|mask| u32::from_str_radix(&mask, 8).ok());
    // In a step the variable only tells what the mask was at the start.
    chosen.filter(|&mask| mask <= 0o777 && std::env::var_os("SLURM_STEP_ID").is_none()).unwrap_or_else(|| {
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        mask.bits()
    })
}

impl Options {
    /// Completes the invocation, and packs it. Nothing in it differs between equal submissions, which share storage.
    pub fn pack(&mut self, script: Option<Vec<u8>>) -> Result<Payload, Error> {
        let file = self.export_file.as_ref().map(export::read).transpose()?;
        let own = std::env::vars_os().map(|(name, value)| (name.into(), value.into()));
        let mut environment = export::select(own, self.export.as_ref(), file.as_ref());
        for doubt in self.export.as_ref().map(|export| export.doubts(&environment)).unwrap_or_default() {
            self.warn(doubt);
        }
        if self.front == Front::Sbatch {
            self.invocation.login_environment |= self.export.as_ref().is_some_and(Export::wants_login);
            match &self.gpu_bind {
                Some(binding) => environment.set("SLURM_GPU_BIND", binding.clone()),
                // It is the binding of the job that this one is submitted from.
                None if environment.get("SLURM_JOB_ID").is_some() => environment.remove("SLURM_GPU_BIND"),
                None => {}
            }
        }
        if let Some(name) = self.name.clone().filter(|_| self.front == Front::Srun) {
            environment.set("SLURM_JOB_NAME", name);
        }
        // RDMA needs far more locked memory than a login host allows, so that limit is passed on only when asked for.
        let is_wanted = |name| self.propagate.as_ref().map_or(name != "MEMLOCK", |only| only.contains(&name));
        let wanted = LIMITS.iter().filter(|(name, _)| is_wanted(*name));
        let limit = |&(name, resource): &(&str, Resource)| {
            let (soft, _) = getrlimit(resource).ok()?;
            Some(SoftLimit { resource: name.to_owned(), value: (soft != RLIM_INFINITY).then_some(soft) })
        };
        self.invocation.limits = wanted.filter_map(limit).collect();
        self.invocation.umask = own_umask();
        self.invocation.user_name = names::user(names::me()).into();
        Ok(api::payload(script, &environment, &self.invocation)?)
    }
}
