//! Who may see which jobs. Every answer that is made of jobs goes through here.
//!
//! A uid, and an administrator's standing, mean something in the cluster that the question came through. They carry over
//! to the others only where `dbd.shared-users` says so, and a coordinator's accounts never do.

use api::{AccountsQuery, Audience};
use model::{Job, Refusal, RefusalKind, Text};
use store::accounts::Journal;
use transport::AccountsQuestion;

#[derive(Clone, Copy)]
pub struct Sight<'a> {
    /// The one that the question came through.
    pub cluster: &'a str,
    pub question: &'a AccountsQuestion,
    pub shared_users: bool,
}

impl Sight<'_> {
    fn is_home(&self, journal: &Journal) -> bool {
        journal.host.as_ref().unwrap_or(&journal.cluster) == self.cluster
    }

    fn knows_caller(&self, journal: &Journal) -> bool {
        self.shared_users || self.is_home(journal)
    }

    pub fn administers(&self, journal: &Journal) -> bool {
        self.question.administrator && self.question.visible_accounts.is_none() && self.knows_caller(journal)
    }

    /// Whether no job of the journal is hidden. A cluster that has not said is taken to hide them.
    pub fn sees_all(&self, journal: &Journal) -> bool {
        self.question.visible_accounts.is_none()
            && (self.is_home(journal) || self.administers(journal) || journal.hides_jobs == Some(false))
    }

    pub fn sees(&self, journal: &Journal, job: &Job) -> bool {
        let mut coordinated = self.question.visible_accounts.iter().flat_map(|accounts| &accounts.names);
        self.sees_all(journal)
            || self.owns(journal, job)
            || (journal.cluster == self.cluster && coordinated.any(|name| job.spec.account == *name))
    }

    /// Whether the caller's own jobs are all that it sees of the journal.
    pub fn sees_only_own(&self, journal: &Journal) -> bool {
        let coordinates = self.question.visible_accounts.as_ref().is_some_and(|accounts| !accounts.names.is_empty());
        !(self.sees_all(journal) || (coordinates && journal.cluster == self.cluster))
    }

    fn owns(&self, journal: &Journal, job: &Job) -> bool {
        job.uid == self.question.caller.uid && self.knows_caller(journal)
    }

    pub fn audience(&self, journal: &Journal, job: &Job) -> Audience {
        if self.owns(journal, job) || self.administers(journal) { Audience::Owner } else { Audience::Others }
    }

    /// The journals of the clusters that the query names. `all_clusters` passes over those that are closed to the caller.
    pub fn chosen(&self, mut journals: Vec<Journal>, query: &AccountsQuery) -> Result<Vec<Journal>, Refusal> {
        let is = |journal: &Journal, name: &str| journal.cluster.eq_ignore_ascii_case(name);
        let is_open = |journal: &Journal| self.knows_caller(journal) || self.sees_all(journal);
        for name in &query.clusters {
            let shown = Text::from(name.as_str()).clipped(80);
            if !journals.iter().any(|journal| is(journal, name)) {
                let mut known: Vec<&str> = journals.iter().map(|journal| journal.cluster.as_str()).collect();
                known.dedup();
                let known = known.join(", ");
                return Err(
                    RefusalKind::Other.because(format!("Invalid cluster name `{shown}`: the accounts know {known}"))
                );
            }
            if !journals.iter().any(|journal| is(journal, name) && is_open(journal)) {
                return Err(RefusalKind::AccessDenied.because(format!(
                    "users see only their own jobs, and yours in `{shown}` cannot be told from here. Ask on that cluster, \
                     or set dbd.shared-users if a uid is the same person in both"
                )));
            }
        }
        journals.retain(|journal| match &query.clusters[..] {
            _ if !is_open(journal) => false,
            _ if query.all_clusters => true,
            [] => journal.cluster == self.cluster,
            names => names.iter().any(|name| is(journal, name)),
        });
        Ok(journals)
    }
}
