//! Who may see which jobs. Every answer that is made of jobs goes through here.
//!
//! A uid, and being an administrator, mean something in the cluster that the question came through. They carry over
//! to the others only where `dbd.shared-users` says so, and a coordinator's accounts never do.

use api::{AccountsQuery, Audience};
use model::{Job, Refusal, RefusalKind, Text};
use store::accounts::Journal;
use transport::AccountsQuestion;

#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// The one that the question came through.
    pub cluster: &'a str,
    pub question: &'a AccountsQuestion,
    pub shared_users: bool,
}

impl Access<'_> {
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

    /// The journals of the clusters that the query names. `all_clusters` passes over those that are closed to the
    /// caller.
    pub fn chosen(&self, mut journals: Vec<Journal>, query: &AccountsQuery) -> Result<Vec<Journal>, Refusal> {
        for name in &query.clusters {
            self.check_cluster(&journals, name)?;
        }
        journals.retain(|journal| match &query.clusters[..] {
            _ if !self.is_open(journal) => false,
            _ if query.all_clusters => true,
            [] => journal.cluster == self.cluster,
            names => names.iter().any(|name| journal.cluster.eq_ignore_ascii_case(name)),
        });
        Ok(journals)
    }

    /// As [`Self::chosen`], from the journal that a bookmark names. Empty if that is not among them.
    pub fn journals_from(
        &self,
        journals: Vec<Journal>,
        query: &AccountsQuery,
        bookmark: i64,
    ) -> Result<Vec<Journal>, Refusal> {
        let journals = self.chosen(journals, query)?.into_iter();
        Ok(journals.skip_while(|journal| query.after.is_some() && journal.number != bookmark).collect())
    }

    fn is_open(&self, journal: &Journal) -> bool {
        self.knows_caller(journal) || self.sees_all(journal)
    }

    /// Refuses a cluster that is unknown, or closed to the caller.
    fn check_cluster(&self, journals: &[Journal], name: &str) -> Result<(), Refusal> {
        let shown = Text::from(name).clipped(80);
        let mut its_journals = journals.iter().filter(|journal| journal.cluster.eq_ignore_ascii_case(name)).peekable();
        if its_journals.peek().is_none() {
            let mut known: Vec<&str> = journals.iter().map(|journal| journal.cluster.as_str()).collect();
            known.dedup();
            let known = known.join(", ");
            return Err(
                RefusalKind::NotFound.because(format!("Invalid cluster name `{shown}`: the accounts know {known}"))
            );
        }
        if !its_journals.any(|journal| self.is_open(journal)) {
            return Err(RefusalKind::AccessDenied.because(format!(
                "users see only their own jobs, and yours in `{shown}` cannot be told from here. Ask on that cluster, \
                 or set dbd.shared-users if a uid is the same person in both"
            )));
        }
        Ok(())
    }
}
