//! What a job or step takes over from the process that submits it.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use model::environment::Environment;
use model::{Invocation, JobOptions, SoftLimit, Text, limits};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::stat::{Mode, umask};

use crate::export::{self, Export};
use crate::names;

/// This process's folder is gone, or closed to it.
#[derive(Debug, thiserror::Error)]
#[error("Unable to find the current folder: {cause}")]
pub struct NoCurrentFolder {
    pub cause: io::Error,
}

const LIMITS: [(&str, Resource); 10] = [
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

/// The soft limits that can be passed on, without their `RLIMIT_`.
pub fn limit_names() -> impl Iterator<Item = &'static str> {
    LIMITS.into_iter().map(|(name, _)| name)
}

/// Fills in where the job comes from and who gets its mail. Its folder is made absolute, and is this one if it is
/// empty.
pub fn complete_options(job: &mut JobOptions) -> Result<(), NoCurrentFolder> {
    job.submit_host = nix::unistd::gethostname().unwrap_or_default().into();
    job.submit_session = nix::unistd::getsid(None).map_or(0, |session| session.as_raw().unsigned_abs());
    if !job.work_dir.is_empty() {
        job.submit_dir = current_folder().ok().map(Text::from);
    }
    job.work_dir = absolute(&job.work_dir)?;
    if !job.mail_types.is_empty() {
        job.mail_user.get_or_insert_with(|| names::user(names::me()).into());
    }
    Ok(())
}

/// Fills in this process's umask, user and soft limits: those in `propagate`, or else all, for the site to choose from.
pub fn complete_invocation(invocation: &mut Invocation, propagate: Option<&[&str]>) {
    invocation.site_chooses_limits = propagate.is_none();
    let is_wanted = |name| propagate.is_none_or(|only| only.contains(&name));
    let wanted = LIMITS.iter().filter(|(name, _)| is_wanted(*name));
    let limit = |&(name, resource): &(&str, Resource)| {
        let (soft, _) = getrlimit(resource).ok()?;
        Some(SoftLimit { resource: name.to_owned(), value: (soft != RLIM_INFINITY).then_some(soft) })
    };
    invocation.limits = wanted.filter_map(limit).collect();
    invocation.umask = own_umask();
    invocation.user_name = names::user(names::me()).into();
}

/// This process's variables, as [`export::select`] picks them.
pub fn environment(export: Option<&Export>, file: Option<&Environment>) -> Environment {
    let own = std::env::vars_os().map(|(name, value)| (name.into(), value.into()));
    export::select(own, export, file)
}

/// A job does not take over the bindings of the job that it is submitted from.
pub fn drop_enclosing_bindings(environment: &mut Environment) {
    if environment.get("SLURM_JOB_ID").is_some() {
        for name in ["SLURM_CPU_BIND", "SLURM_GPU_BIND", "SLURM_MEM_BIND"] {
            environment.remove(name);
        }
    }
}

/// The file that a batch job's stream is given by this name, of which `none` is `/dev/null`.
pub fn batch_file(name: Text) -> Text {
    if name.0.eq_ignore_ascii_case(b"none") { "/dev/null".into() } else { name }
}

/// This process's.
pub fn current_folder() -> Result<PathBuf, NoCurrentFolder> {
    std::env::current_dir().map_err(|cause| NoCurrentFolder { cause })
}

/// Absolute, and without `.` parts.
pub fn absolute(path: &Text) -> Result<Text, NoCurrentFolder> {
    let base = if path.as_path().is_absolute() { PathBuf::new() } else { current_folder()? };
    Ok(base.join(path.as_path()).components().collect::<PathBuf>().into())
}

/// A file's or program's own name, for a job or step that was given none.
pub fn name_after(path: &Text) -> Text {
    path.as_path().file_name().map_or_else(|| path.clone(), Text::from).clipped(limits::NAME_BYTES)
}

fn own_umask() -> u32 {
    let chosen = std::env::var("SLURM_UMASK").ok().and_then(|mask| u32::from_str_radix(&mask, 8).ok());
    // In a step the variable only tells what the mask was at the start.
    chosen.filter(|&mask| mask <= 0o777 && std::env::var_os("SLURM_STEP_ID").is_none()).unwrap_or_else(|| {
        // Reading it changes it for a moment, and another thread must not take that value for the one to put back.
        static READING: Mutex<()> = Mutex::new(());
        let _reading = READING.lock().unwrap_or_else(PoisonError::into_inner);
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        mask.bits()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_runs_here_unless_it_names_a_folder_and_its_mail_goes_to_its_owner() {
        let here = Text::from(current_folder().unwrap());
        let mut plain = JobOptions::default();
        complete_options(&mut plain).unwrap();
        assert_eq!((&plain.work_dir, plain.submit_dir, plain.mail_user), (&here, None, None));

        let mut job =
            JobOptions { work_dir: "./below".into(), mail_types: vec!["END".into()], ..JobOptions::default() };
        complete_options(&mut job).unwrap();
        assert_eq!(job.work_dir.as_path(), here.as_path().join("below"));
        assert_eq!((job.submit_dir, job.mail_user), (Some(here), Some(names::user(names::me()).into())));
    }

    #[test]
    fn locked_memory_is_passed_on_only_when_asked_for() {
        let passed = |propagate| {
            let mut invocation = Invocation::default();
            complete_invocation(&mut invocation, propagate);
            invocation.fill(&model::StepDefaults { unpropagated: vec!["MEMLOCK".into()], ..Default::default() }, true);
            invocation.limits.into_iter().map(|limit| limit.resource).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(passed(None), "AS CORE CPU DATA FSIZE NOFILE NPROC RSS STACK");
        assert_eq!(passed(Some(&["MEMLOCK"])), "MEMLOCK");
    }
}
