//! One call of the mail program, with the subject and the variables that Slurm gives its `MailProg`.

use model::environment::Environment;
use model::grammar::duration;
use model::{ArrayProgress, Job, Mail, Text, Time};

use super::{Programs, errands};

const NAME_BYTES: usize = 200;
const ADDRESS_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Began,
    Ended,
    Failed,
    Requeued,
    InvalidDependency,
    /// This many hundredths of its time limit.
    Reached(u64),
}

pub struct Letter<'a> {
    pub job: &'a Job,
    /// If it is about all of the job's array.
    pub array: Option<&'a ArrayProgress>,
    pub event: Event,
}

/// Mail programs take what starts with `-` for an option, and some take `|`, `/` or `+` for a command or a file.
pub fn addresses(given: &Text, domain: Option<&str>) -> Option<String> {
    let one = |address: &str| {
        let is_plain = address.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+=@'".contains(&byte))
            && address.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_');
        let domain = domain.filter(|_| !address.contains('@'));
        is_plain.then(|| domain.map_or_else(|| address.to_owned(), |domain| format!("{address}@{domain}")))
    };
    let given = std::str::from_utf8(given.as_bytes()).ok().filter(|given| given.len() <= ADDRESS_BYTES)?;
    Some(given.split(',').map(str::trim).map(one).collect::<Option<Vec<_>>>()?.join(","))
}

impl Letter<'_> {
    /// Nothing if there is no address that is safe to give the program.
    pub fn write(&self, programs: &Programs, cluster: &str, now: Time) -> Option<Mail> {
        let (job, domain) = (self.job, programs.mail_domain.as_deref());
        let address = match &job.spec.mail_user {
            Some(given) => addresses(given, domain)?,
            None => domain.map(|domain| format!("@{domain}")).unwrap_or_default(),
        };
        let mut variables = Environment::about_job(job, cluster);
        let subject = self.subject(now, &mut variables);
        let addresses_owner = job.spec.mail_user.is_none();
        Some(Mail { id: errands::new_id(), subject, address, addresses_owner, environment: variables.to_bytes() })
    }

    /// Each figure in it is a variable too.
    fn subject(&self, now: Time, variables: &mut Environment) -> String {
        let (job, family) = (self.job, self.job.family());
        let mut shown = |name: &str, value: String| {
            variables.set(&format!("SLURM_JOB_{name}"), value.as_str());
            value
        };
        let which = match (self.array, &job.array) {
            (Some(_), _) => format!("Array Summary Job_id={family}_* ({family})"),
            (None, Some(_)) => format!("Array Task Job_id={} ({})", job.label(), job.id),
            (None, None) => format!("Job_id={}", job.id),
        };
        let what = match self.event {
            Event::Began => "Began".into(),
            Event::Ended => "Ended".into(),
            Event::Failed => "Failed".into(),
            Event::Requeued => "Requeued".into(),
            Event::InvalidDependency => "Invalid dependency".into(),
            Event::Reached(100) => "Reached time limit".into(),
            Event::Reached(part) => format!("Reached {part}% of time limit"),
        };
        let mut subject = format!("Slurm {which} Name={} ", job.spec.name.clone().clipped(NAME_BYTES));
        subject += &shown("MAIL_TYPE", what);
        let state = shown("STATE", job.recorded_state().name().into());
        let is_end = matches!(self.event, Event::Ended | Event::Failed);
        match (self.array, self.event) {
            (Some(array), _) if is_end => {
                let state = match (array.succeeded.is_empty(), array.failed.is_empty()) {
                    (false, false) => "Mixed".into(),
                    (_, true) => "COMPLETED".into(),
                    (true, false) => state,
                };
                // Only the worst is kept, so the range starts there if no task succeeded.
                let least = if array.succeeded.is_empty() { array.worst.code } else { 0 };
                let least = shown("EXIT_CODE_MIN", least.to_string());
                let most = shown("EXIT_CODE_MAX", array.worst.code.to_string());
                subject += &format!(", {}, ExitCode [{least}-{most}]", shown("STATE", state));
            }
            (Some(_), _) | (_, Event::InvalidDependency) => {}
            (None, Event::Began) => {
                let waited = job.started().unwrap_or(now).seconds_since(job.submitted);
                subject += &format!(", Queued time {}", shown("QUEUED_TIME", duration::padded(waited)));
            }
            (None, _) => {
                subject += &format!(", Run time {}", shown("RUN_TIME", duration::padded(job.elapsed(now))));
                if let Some(ending) = job.ending.as_ref().filter(|_| is_end) {
                    subject += &format!(", {state}, ExitCode {}", shown("EXIT_CODE_MAX", ending.exit.code.to_string()));
                }
            }
        }
        subject
    }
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
