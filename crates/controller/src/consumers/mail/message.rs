//! One message, with the subject and the variables that Slurm gives its `MailProg`.

use model::environment::Environment;
use model::grammar::duration;
use model::{ArrayProgress, Job, JobIdentity, Mail, Reason, Text, Time};

use super::events::{Event, Notification};
use crate::consumers::programs;
use crate::settings::Settings;

const NAME_BYTES: usize = 200;
const ADDRESS_BYTES: usize = 1024;

/// Nothing if there is no address that is safe to give the program.
pub fn compose(notification: &Notification<'_>, settings: &Settings, now: Time) -> Option<Mail> {
    let job = notification.job;
    let domain = settings.programs.mail_domain.as_deref();
    let address = match &job.spec.options.mail_user {
        Some(given) => addresses(given, domain)?,
        None => domain.map(|domain| format!("@{domain}")).unwrap_or_default(),
    };
    let mut variables = Variables(Environment::about_job(&job.context(), &settings.policy.cluster));
    let subject = subject(notification, now, &mut variables);
    let addresses_owner = job.spec.options.mail_user.is_none();
    Some(Mail { id: programs::new_id(), subject, address, addresses_owner, environment: variables.0.to_bytes() })
}

/// Nothing unless every address in the list is safe.
pub fn addresses(given: &Text, domain: Option<&str>) -> Option<String> {
    let given = std::str::from_utf8(given.as_bytes()).ok().filter(|given| given.len() <= ADDRESS_BYTES)?;
    let mut addresses = Vec::new();
    for address in given.split(',').map(str::trim) {
        if !is_safe(address) {
            return None;
        }
        addresses.push(match domain {
            Some(domain) if !address.contains('@') => format!("{address}@{domain}"),
            _ => address.to_owned(),
        });
    }
    Some(addresses.join(","))
}

/// Mail programs take what starts with `-` for an option, and some take `|`, `/` or `+` for a command or a file.
fn is_safe(address: &str) -> bool {
    address.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+=@'".contains(&byte))
        && address.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
}

/// Each figure in a subject is a variable too.
struct Variables(Environment);

impl Variables {
    fn set(&mut self, name: &str, value: &str) {
        self.0.set(&format!("SLURM_JOB_{name}"), value);
    }
}

fn subject(&Notification { job, array, event }: &Notification<'_>, now: Time, variables: &mut Variables) -> String {
    let which = match (array, &job.array) {
        (Some(_), _) => format!("Array Summary Job_id={0}_* ({0})", job.family()),
        (None, Some(_)) => format!("Array Task Job_id={} ({})", job.label(), job.id),
        (None, None) => format!("Job_id={}", job.id),
    };
    let what = match event {
        Event::Began => "Began".into(),
        Event::Ended => "Ended".into(),
        Event::Failed => "Failed".into(),
        Event::Requeued => "Requeued".into(),
        Event::InvalidDependency => "Invalid dependency".into(),
        Event::Reached(100) => "Reached time limit".into(),
        Event::Reached(percentage) => format!("Reached {percentage}% of time limit"),
        Event::IdleGpus(_) => "Idle GPUs".into(),
    };
    variables.set("MAIL_TYPE", &what);
    variables.set("STATE", job.recorded_state().name());
    let details = match (array, event) {
        (_, Event::IdleGpus(warning)) => format!(": {}", warning.notice(&job.label())),
        (Some(array), Event::Ended | Event::Failed) => array_result(job, array, variables),
        (Some(_), _) | (None, Event::InvalidDependency) => String::new(),
        (None, Event::Began) => queued_time(job, now, variables),
        (None, Event::Ended | Event::Failed) => run_time(job, now, variables) + &job_result(job, variables),
        (None, Event::Requeued | Event::Reached(_)) => run_time(job, now, variables),
    };
    format!("Slurm {which} Name={} {what}{details}", job.spec.options.name.clone().clipped(NAME_BYTES))
}

fn queued_time(job: &Job, now: Time, variables: &mut Variables) -> String {
    let waited = duration::padded(job.started().unwrap_or(now).seconds_since(job.submitted));
    variables.set("QUEUED_TIME", &waited);
    format!(", Queued time {waited}")
}

fn run_time(job: &Job, now: Time, variables: &mut Variables) -> String {
    let elapsed = duration::padded(job.elapsed(now));
    variables.set("RUN_TIME", &elapsed);
    format!(", Run time {elapsed}")
}

fn job_result(job: &Job, variables: &mut Variables) -> String {
    let Some(ending) = job.ending() else { return String::new() };
    variables.set("EXIT_CODE_MAX", &ending.exit.code.to_string());
    let cause = if ending.reason == Reason::IdleGpus { ", due to idle GPUs" } else { "" };
    format!(", {}, ExitCode {}{cause}", job.recorded_state().name(), ending.exit.code)
}

fn array_result(last_task: &Job, array: &ArrayProgress, variables: &mut Variables) -> String {
    let state = if array.failed.is_empty() {
        "COMPLETED"
    } else if array.succeeded.is_empty() {
        last_task.recorded_state().name()
    } else {
        "Mixed"
    };
    // Only the worst is kept, so the range starts there if no task succeeded.
    let most = array.worst.code;
    let least = if array.succeeded.is_empty() { most } else { 0 };
    variables.set("STATE", state);
    variables.set("EXIT_CODE_MIN", &least.to_string());
    variables.set("EXIT_CODE_MAX", &most.to_string());
    format!(", {state}, ExitCode [{least}-{most}]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_cannot_become_an_option_a_command_or_a_file() {
        for bad in ["-oQ/tmp", "a@b,-X", "|id", "/etc/motd", "+folder", "a b", "a\n@b", "", "a,", "<a@b>", "$(id)"] {
            assert_eq!(addresses(&bad.into(), None), None, "{bad}");
        }
        assert_eq!(addresses(&"al, o'neil+hpc@x.org".into(), Some("lab")).unwrap(), "al@lab,o'neil+hpc@x.org");
    }
}
