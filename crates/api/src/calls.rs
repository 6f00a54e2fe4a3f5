//! Each request with the type of its answer.

use std::thread;

use model::{
    AssociationEdit, Caller, ClusterOrder, Ending, Forecast, JobAction, JobFilter, JobId, JobOrder, NodeOrder,
    NodeView, RefusalKind, Selector, Tally, Text, Uid,
};

use crate::{
    AccountsPage, AccountsQuery, AccountsRecord, ArchivePage, ArchiveQuery, AssociationOrder, AssociationPage,
    AssociationQuery, Await, Client, Cluster, ClusterRecord, ClusterRequest, CostAnswer, CronJob, CrontabOrder, Error,
    FairSharePage, FileReply, FileRequest, Grant, JobPage, JobQuery, JobView, MemberReply, MemberRequest, NodeQuery,
    Order, Ordered, QueuedJob, Reply, Request, Sampled, Statistics, StepRequest, Submit, Submitted,
};

/// The answer in a reply of the kind that was expected.
macro_rules! expect {
    ($reply:expr, Done) => {
        match $reply {
            Reply::Done => Ok(()),
            _ => Err(Error::Unexpected),
        }
    };
    ($reply:expr, *$kind:ident) => {
        expect!($reply, $kind).map(|boxed| *boxed)
    };
    ($reply:expr, $kind:ident) => {
        match $reply {
            Reply::$kind(answer) => Ok(answer),
            _ => Err(Error::Unexpected),
        }
    };
}

/// Jobs and steps.
impl Client {
    /// Returns once the job is durable.
    pub fn submit(&mut self, submit: Submit) -> Result<Submitted, Error> {
        expect!(self.call(Request::Submit(Box::new(Submit { test_only: false, ..submit })))?, Submitted)
    }

    /// When and where the job would start. Nothing is submitted.
    pub fn forecast(&mut self, submit: Submit) -> Result<Forecast, Error> {
        expect!(self.call(Request::Submit(Box::new(Submit { test_only: true, ..submit })))?, Forecast)
    }

    /// One page of the queue.
    pub fn job_page(&mut self, query: JobQuery) -> Result<JobPage, Error> {
        expect!(self.call(Request::Jobs(query))?, Jobs)
    }

    /// Every page, as one.
    pub fn jobs(&mut self, query: JobQuery) -> Result<JobPage, Error> {
        let mut all = self.job_page(query.clone())?;
        while all.next.is_some() {
            let page = self.job_page(JobQuery { after: all.next, ..query.clone() })?;
            all.jobs.extend(page.jobs);
            all.briefs.append(&page.briefs);
            all.next = page.next;
            all.now = page.now;
        }
        Ok(all)
    }

    /// Cancels, signals, holds, requeues or changes the jobs that `filter` selects.
    pub fn order(&mut self, filter: JobFilter, verb: JobAction) -> Result<Ordered, Error> {
        let order = Order { token: ipc::random::token()?, order: JobOrder { filter, verb } };
        expect!(self.call(Request::Order(order))?, Ordered)
    }

    /// Waits for as long as that takes, through any restart of the daemons.
    pub fn await_job(&mut self, wait: Await) -> Result<QueuedJob, Error> {
        let patience = self.patience.take();
        let reply = self.call(Request::AwaitJob(wait));
        self.patience = patience;
        expect!(reply?, *Job)
    }

    /// As [`Self::await_job`], but a job that has ended and left the controller's memory is found in the accounts.
    pub fn wait(&mut self, wait: Await) -> Result<QueuedJob, Error> {
        match self.await_job(wait) {
            Err(error) if error.refusal().is_some_and(|refusal| refusal.kind == RefusalKind::InvalidJob) => {
                self.ended_job(wait.job).ok_or(error)
            }
            answer => answer,
        }
    }

    /// Of an array, the task that ended worst.
    fn ended_job(&mut self, id: JobId) -> Option<QueuedJob> {
        let jobs = self.accounted_jobs(&JobFilter::of(Selector::of(id))).ok()?;
        let worst = jobs.into_iter().max_by_key(|job| job.ending.as_ref().map(Ending::badness))?;
        worst.ending.is_some().then(|| QueuedJob { job: worst, ..QueuedJob::default() })
    }

    /// A batch job's script, for its owner or an administrator.
    pub fn script(&mut self, job: Selector) -> Result<Vec<u8>, Error> {
        expect!(self.call(Request::Script(job))?, Script)
    }

    /// Starts a step in a job's allocation.
    pub fn start_step(&mut self, request: StepRequest) -> Result<Grant, Error> {
        expect!(self.call(Request::Step(Box::new(request)))?, *Granted)
    }

    /// The way to the streams of a step that is running already.
    pub fn join_step(&mut self, step: Selector) -> Result<Grant, Error> {
        expect!(self.call(Request::Join(step))?, *Granted)
    }

    /// The way to write files on the nodes of a running job or step, for its owner.
    pub fn broadcast_access(&mut self, job: Selector) -> Result<crate::NodeAccess, Error> {
        expect!(self.call(Request::Broadcast(job))?, NodeAccess)
    }

    /// The way to read files on the node that ran a batch job's script, for its owner or an administrator.
    pub fn output_access(&mut self, of: crate::Attempt) -> Result<crate::NodeAccess, Error> {
        expect!(self.call(Request::ReadOutput(of))?, NodeAccess)
    }

    /// Waits for an allocation's next message after the number `seen`. Nothing once the job has ended.
    pub fn await_message(&mut self, job: JobId, seen: u32) -> Result<Option<crate::JobMessage>, Error> {
        match self.call(Request::AwaitJob(Await { seen_message: seen, ..Await::of(job, crate::Until::Notified) }))? {
            Reply::Notified(message) => Ok(Some(message)),
            _ => Ok(None),
        }
    }

    /// What the running steps that `steps` names have used so far.
    pub fn sample(&mut self, steps: Selector) -> Result<Sampled, Error> {
        expect!(self.call(Request::Sample(steps))?, Sampled)
    }

    /// Puts a chunk into the spool, or gets one from it.
    pub fn files(&mut self, request: FileRequest) -> Result<FileReply, Error> {
        expect!(self.call(Request::Files(request))?, Files)
    }
}

/// Recurring jobs.
impl Client {
    /// The text of a user's table, for that user or an administrator. Empty if there is none.
    pub fn crontab(&mut self, user: Uid) -> Result<Text, Error> {
        expect!(self.call(Request::Crontab(user))?, Crontab)
    }

    /// Returns the warnings about its jobs.
    pub fn replace_crontab(
        &mut self,
        owner: Option<Caller>,
        text: Text,
        jobs: Vec<CronJob>,
    ) -> Result<Vec<String>, Error> {
        match self.call(Request::CrontabOrder(CrontabOrder { token: ipc::random::token()?, owner, text, jobs }))? {
            Reply::Submitted(submitted) => Ok(submitted.warnings),
            Reply::Done => Ok(Vec::new()),
            _ => Err(Error::Unexpected),
        }
    }
}

/// The cluster.
impl Client {
    /// Its settings, partitions and reservations.
    pub fn cluster(&mut self) -> Result<Cluster, Error> {
        expect!(self.call(Request::Cluster)?, Cluster)
    }

    /// What the controller has counted since it started.
    pub fn statistics(&mut self) -> Result<Statistics, Error> {
        expect!(self.call(Request::Statistics)?, Statistics)
    }

    /// Every node, `node2` before `node10`.
    pub fn nodes(&mut self) -> Result<Vec<NodeView>, Error> {
        let mut nodes = Vec::new();
        let mut after = None;
        loop {
            let page = expect!(self.call(Request::Nodes(NodeQuery { after }))?, Nodes)?;
            nodes.extend(page.nodes);
            after = page.next;
            if after.is_none() {
                nodes.sort_by(|left, right| model::grammar::hostlist::compare(&left.node.name, &right.node.name));
                return Ok(nodes);
            }
        }
    }

    /// Drains, resumes, powers or changes nodes.
    pub fn order_nodes(&mut self, order: NodeOrder) -> Result<(), Error> {
        expect!(self.call(Request::NodeOrder(order))?, Done)
    }

    /// Creates, changes or deletes a partition or a reservation. Returns the name of a new reservation.
    pub fn order_cluster(&mut self, order: ClusterOrder) -> Result<Option<String>, Error> {
        match self.call(Request::ClusterOrder(ClusterRequest { token: ipc::random::token()?, order }))? {
            Reply::Done => Ok(None),
            Reply::Created(name) => Ok(Some(name)),
            _ => Err(Error::Unexpected),
        }
    }

    /// Every QOS, account, user and association, as they all stood at one moment.
    pub fn associations(&mut self) -> Result<AssociationPage, Error> {
        let mut page_at = |skip| expect!(self.call(Request::Associations(AssociationQuery { skip }))?, Associations);
        let mut all = page_at(0)?;
        while let Some(skip) = all.next {
            let page = page_at(skip)?;
            if page.version == all.version {
                all.entries.extend(page.entries);
                all.next = page.next;
            } else {
                all = page_at(0)?;
            }
        }
        Ok(all)
    }

    /// `version` is that of the associations which the edit was worked out from.
    pub fn edit_associations(&mut self, version: u64, edit: AssociationEdit) -> Result<(), Error> {
        let order = AssociationOrder { token: ipc::random::token()?, version, edit };
        expect!(self.call(Request::AssociationOrder(order))?, Done)
    }

    /// Every association's fair share.
    pub fn fair_shares(&mut self) -> Result<FairSharePage, Error> {
        let mut page_at = |skip| expect!(self.call(Request::FairShares(AssociationQuery { skip }))?, FairShares);
        let mut all = page_at(0)?;
        while let Some(skip) = all.next {
            let page = page_at(skip)?;
            all.fair_shares.extend(page.fair_shares);
            all.next = page.next;
        }
        Ok(all)
    }

    /// What the limits of the associations and QOS are held against.
    pub fn tallies(&mut self) -> Result<Vec<Tally>, Error> {
        let mut tallies = Vec::new();
        let mut next = Some(0);
        while let Some(skip) = next {
            let page = expect!(self.call(Request::Tallies(AssociationQuery { skip }))?, Tallies)?;
            tallies.extend(page.tallies);
            next = page.next;
        }
        Ok(tallies)
    }

    /// The settings that the journal keeps, with the own values of `host`, or of this one.
    pub fn settings(&mut self, host: Option<&str>) -> Result<crate::SettingsReply, Error> {
        let request = crate::SettingsRequest::Show(host.unwrap_or_default().to_owned());
        expect!(self.call(Request::Settings(request))?, Settings)
    }

    /// Returns what has changed, or in a dry run what would.
    pub fn edit_settings(
        &mut self,
        edit: model::SettingsEdit,
        is_dry_run: bool,
    ) -> Result<crate::SettingsReply, Error> {
        let order = crate::SettingsOrder { token: ipc::random::token()?, edit, is_dry_run };
        expect!(self.call(Request::Settings(crate::SettingsRequest::Change(order)))?, Settings)
    }

    /// What is wrong with its hosts, and which jobs are stranded.
    pub fn health(&mut self) -> Result<crate::Health, Error> {
        expect!(self.call(Request::Health)?, Health)
    }

    /// Lists the hosts, makes or revokes a token, or rotates the CA.
    pub fn members(&mut self, request: MemberRequest) -> Result<MemberReply, Error> {
        expect!(self.call(Request::Members(request))?, Members)
    }
}

/// The accounts.
impl Client {
    /// The pages of past and present jobs. Each is asked for when it is wanted, and there is none after an error.
    pub fn accounts(&mut self, query: AccountsQuery) -> impl Iterator<Item = Result<AccountsPage, Error>> + '_ {
        let mut next_query = Some(query);
        std::iter::from_fn(move || {
            let query = next_query.take()?;
            let reply = self.call(Request::Accounts(Box::new(query.clone())));
            let page = reply.and_then(|reply| expect!(reply, Accounts));
            if let Ok(AccountsPage { next: Some(next), .. }) = &page {
                next_query = Some(AccountsQuery { after: Some(next.clone()), ..query });
            }
            Some(page)
        })
    }

    /// Gives `read` each page of [`Client::accounts`], and asks for the next one meanwhile. For long listings.
    pub fn read_accounts<E: From<Error>>(
        &mut self,
        query: AccountsQuery,
        mut read: impl FnMut(AccountsPage) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut pages = self.accounts(query);
        let mut ahead = None;
        while let Some(page) = ahead.take().or_else(|| pages.next()).transpose()? {
            thread::scope(|scope| {
                if page.next.is_some() {
                    // A user at their limit of processes gets no thread, and then the loop asks.
                    let _ = thread::Builder::new().spawn_scoped(scope, || ahead = pages.next());
                }
                read(page)
            })?;
        }
        Ok(())
    }

    /// The jobs that `filter` selects, as the accounts have them, without their steps.
    pub fn accounted_jobs(&mut self, filter: &JobFilter) -> Result<Vec<JobView>, Error> {
        let query = AccountsQuery { filter: filter.clone(), allocations_only: true, ..AccountsQuery::default() };
        let mut jobs = Vec::new();
        for page in self.accounts(query) {
            for AccountsRecord { mut job, .. } in page?.records {
                job.narrow(&filter.jobs);
                jobs.push(job);
            }
        }
        Ok(jobs)
    }

    /// The clusters whose jobs the accounts have.
    pub fn accounted_clusters(&mut self) -> Result<Vec<ClusterRecord>, Error> {
        let query = AccountsQuery { list_clusters: Some(()), ..AccountsQuery::default() };
        Ok(expect!(self.call(Request::Accounts(Box::new(query)))?, Accounts)?.clusters)
    }

    /// For a query with a `history`.
    pub fn history(&mut self, query: AccountsQuery) -> Result<AccountsPage, Error> {
        expect!(self.call(Request::Accounts(Box::new(query)))?, Accounts)
    }

    /// For a query with an `audit`: gives `read` each entry, the oldest first.
    pub fn read_audit<E: From<Error>>(
        &mut self,
        mut query: AccountsQuery,
        mut read: impl FnMut(crate::AuditRecord) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page = expect!(self.call(Request::Accounts(Box::new(query.clone())))?, Audit)?;
            for record in page.records {
                read(record)?;
            }
            let Some(next) = page.next else { return Ok(()) };
            query.after = Some(next);
        }
    }

    /// For a query with a `cost`.
    pub fn cost(&mut self, query: AccountsQuery) -> Result<CostAnswer, Error> {
        expect!(self.call(Request::Accounts(Box::new(query)))?, Cost)
    }

    /// One page, for a query with an [`ArchiveQuery::Dump`].
    pub fn dump_archive(&mut self, query: AccountsQuery) -> Result<ArchivePage, Error> {
        expect!(self.call(Request::Accounts(Box::new(query)))?, Archived)
    }

    /// Loads or purges. Returns how many attempts were added or removed.
    pub fn change_archive(&mut self, change: ArchiveQuery) -> Result<u64, Error> {
        let query = AccountsQuery { archive: Some(change), ..AccountsQuery::default() };
        expect!(self.call(Request::Accounts(Box::new(query)))?, Changed)
    }
}
