//! How this crate's types are encoded. The schema is in `crates/proto/proto`.

use std::collections::HashMap;
use std::sync::Arc;

use model::{JobStatus, RunClock};
use proto::{Convert, DecodeError, enumeration, message, oneof, schema};

use crate::{
    AboutHosts, AuditPage, AuditQuery, AuditRecord, AuthorityView, Health, JobMessage, NodeAccess, NodeAddress,
    SettingsOrder, SettingsReply, SettingsRequest,
};
use crate::{
    AccountsPage, AccountsQuery, AccountsRecord, ArchiveBatch, ArchiveKey, ArchiveKeys, ArchivePage, ArchiveQuery,
    ArchiveState, ArchivedJob, AssociationOrder, AssociationPage, AssociationQuery, Attach, Attempt, Await, BilledJob,
    Bundle, Call, CallKind, Capacity, Cluster, ClusterLoad, ClusterRecord, ClusterRequest, CostAnswer, CostQuery,
    CostResult, Cycles, DatedPrice, FairSharePage, FileReply, FileRequest, FirstStep, GatewayStatus, GetChunk, Grant,
    HistoryKind, HostView, JobCost, JobCounts, JobPage, JobQuery, JobSpecView, JobView, KeptOutputs, MemberReply,
    MemberRequest, NodeBill, NodeCount, NodeEvent, NodePage, NodeQuery, Order, Ordered, OutputReport, PartitionLoad,
    PastReservation, PriceFetch, PriceFile, PriceImport, PricePage, PutChunk, QueuedJob, Quote, Quotes, Recorded,
    RefusedJoin, Reply, Request, RunView, Sampled, Series, Statistics, StepComponent, StepRequest, StepSpecView,
    StepView, Submit, Submitted, TallyPage, TokenOrder, Until, UsageLine, UsagePage, UsageQuery,
};

oneof!(CallKind = schema::call::Kind { Request, Attach; Status });
message!(Call { patience_ms, repeated, kind });
oneof!(Request in kind = schema::request::Kind {
    Submit, Jobs, Nodes, Order, NodeOrder, Script, AwaitJob, Step, Join, Accounts, Sample, Associations,
    AssociationOrder, FairShares, Tallies, ClusterOrder, Members, Files, Broadcast, ReadOutput, Crontab, CrontabOrder,
    Settings;
    Cluster, Statistics, Health
});
oneof!(Reply in kind = schema::reply::Kind {
    Refusal, Submitted, Forecast, Jobs, Nodes, Cluster, Ordered, Script, Job, Granted, Accounts, Status, Sampled,
    Statistics, Associations, FairShares, Tallies, Created, Members, Cost, Archived, Changed, Files, NodeAccess,
    Notified, Crontab, Settings, Health, Audit;
    Done
});
message!(GatewayStatus { fault, controller_address });

message!(Submitted { job, cluster, warnings, started, grant });
message!(FirstStep { spec, payload });
message!(JobQuery { filter, after, explain, forecast, factors, brief, gpu_load });
message!(JobPage { jobs, next, now, unknown, cluster, briefs });
message!(Order { token, order });
message!(Ordered { refusals, reached });
enumeration!(
    Until = schema::r#await::Until { Over, Started, Ending, Notified, IdleGpusWarned, IdleGpuWarningWithdrawn }
);
message!(Await { job, until, step, tether, seen_message });
message!(JobMessage { number, text });

message!(StepRequest { token, job, spec, payload, wait, others });
message!(StepComponent { job, spec, payload });
message!(Grant { job, step, addresses, ticket, cluster, others, defaults });
message!(Attach { address, ticket });
message!(NodeAccess { nodes });
message!(NodeAddress { name, address, ticket });
message!(Sampled { jobs });

message!(NodeQuery { after });
message!(NodePage { nodes, next, now });
message!(Cluster {
    policy,
    licenses_used,
    version,
    controller_host,
    controller_started,
    controller_uid,
    next_job,
    now,
    accounts_connected,
    storage_fault,
    reservations,
    sends_mail,
    mail_fault,
    missing_qos,
    doubts_until,
    disk_fault,
    stalled_jobs,
    has_job_submit
});
message!(ClusterRequest { token, order });
oneof!(SettingsRequest in kind = schema::settings_request::Kind { Show, Change });
message!(SettingsOrder { token, edit, is_dry_run });
message!(SettingsReply { host, settings, own, changes, warnings });
message!(Health { releases, standbys, differences, overruled, host_faults, faults, last_backup });
message!(AboutHosts { hosts, text });
message!(AssociationQuery { skip });
message!(AssociationPage { entries, next, version, cluster, enrols });
message!(AssociationOrder { token, version, edit });
message!(TallyPage { tallies, next });
message!(FairSharePage { fair_shares, next, cluster, currency });

message!(Statistics {
    since,
    now,
    jobs,
    pending,
    running,
    planning,
    backfilling,
    commits,
    node_backlog,
    accounts_backlog,
    threads,
    load
});
message!(ClusterLoad { partitions, nodes, longest_wait_seconds, hourly_cost, accounts_connected, is_read_only });
message!(PartitionLoad { name, pending, running, suspended, completing, cpus, hourly_cost });
message!(NodeCount { state, count, cpus });
message!(JobCounts { submitted, started, backfilled, completed, cancelled, failed, failed_launches, waits });
message!(Cycles { microseconds, depth });
message!(Series { count, last, max, total, buckets });

message!(AccountsQuery {
    filter,
    after,
    since,
    until,
    allocations_only,
    duplicates,
    clusters,
    all_clusters,
    cost,
    with_costs,
    list_clusters,
    archive,
    history,
    audit
});
message!(AuditQuery { kinds, actors });
message!(AuditPage { records, next });
message!(AuditRecord { cluster, number, at, entry });
enumeration!(HistoryKind = schema::HistoryKind { NodeEvents, Reservations });
message!(NodeEvent { cluster, node, started, ended, mark });
message!(PastReservation { cluster, reservation });
message!(ClusterRecord { name, controller });
oneof!(ArchiveQuery in kind = schema::archive_query::Kind { Dump, Load, Purge });
message!(ArchiveBatch { records });
message!(ArchivedJob { cluster, job, usage, continued, state });
message!(ArchivePage { records, next });
message!(ArchiveKeys { cluster, journal, keys });
message!(ArchiveKey { job, attempt });
message!(ArchiveState { journal, superseded, step_bytes });

oneof!(CostQuery in kind = schema::cost_query::Kind { Usage, List, Fetch, Record, Import });
oneof!(CostResult = schema::cost_answer::Kind { Usage, Prices, Quotes, Recorded });
message!(CostAnswer { currency, kind });
message!(UsageQuery { by_job, resources });
message!(UsagePage { cluster, lines, nodes, capacity, priced_from, until, next });
message!(UsageLine { uid, account, partition, job, jobs, unpriced_jobs, cost, used });
message!(BilledJob { label, attempt, name });
message!(NodeBill { cost, overlap, unpriced_ms });
message!(Capacity { tres, reported, allocated, down, planned_down, planned, overcommitted });
message!(JobCost { cost });
message!(Quote { product, price, dated });
message!(Quotes { quotes });
message!(PriceFetch { url, products });
message!(PriceImport { files, products });
message!(PriceFile { name, content });
message!(DatedPrice { product, price, since, dated });
message!(PricePage { prices, next, now });
message!(Recorded { added, unchanged, outdated });

oneof!(MemberRequest in kind = schema::member_request::Kind { MakeToken, RevokeToken, RevokeHost, List, Rotate; Authority });
message!(TokenOrder { secret, roles, many, seconds, certificate_seconds });
message!(MemberReply { invitation, warnings, tokens, hosts, next, refused, now, authority });
message!(AuthorityView { key, rotation, awaited });
message!(HostView { name, roles, joined, token, revoked, connected, addresses });
message!(RefusedJoin { name, address, cause, at });

message!(Attempt { job, attempt });
oneof!(Bundle in kind = schema::bundle::Kind { Draft, Inputs, Outputs });
oneof!(FileRequest in kind = schema::file_request::Kind { Put, Get, Discard, Sent, Stalled, Kept });
message!(PutChunk { bundle, id, content });
message!(GetChunk { bundle, id });
message!(OutputReport { of, root, fault });
oneof!(FileReply in kind = schema::file_reply::Kind { Stored, Chunk, Waits, Kept; Done });
message!(KeptOutputs { jobs });

message!(QueuedJob {
    job; status: JobStatus { reason, reason_name, expected_start, expected_nodes, explanation, nodes, cpus, memory,
    billing, factors, gpu_load }
});
message!(
    JobView {
        id,
        attempt,
        uid,
        gid,
        spec,
        array,
        submitted,
        eligible,
        accrues,
        hold,
        priority,
        state,
        recorded_state,
        time_limit,
        begin,
        reruns,
        run,
        ending,
        steps,
        exit,
        derived_exit,
        failed_step,
        admin_comment,
        own_dependency,
        outputs
    },
    ..Default::default()
);
message!(JobSpecView {
    kind,
    name,
    resources,
    component,
    account,
    qos,
    association_partition,
    comment,
    extra,
    wckey,
    tres_bind,
    container,
    nice,
    priority,
    deadline,
    dependency,
    requeue,
    retry,
    kill_on_invalid_dependency,
    work_dir,
    stdin,
    stdout,
    stderr,
    command,
    arguments,
    submit_line,
    submit_host,
    submit_session,
    submit_dir,
    mail_user,
    mail_types,
    transfer,
    condor
});
message!(RunView {
    partition, allocation, former_nodes, holding, backfilled, is_stopped, preemption, priority,
    idle_gpu_warning, gpu_usage;
    clock: RunClock { started, suspended, suspended_ms, pauses }
});
message!(StepView { id, spec, started, allocation, result, stopping, stopped_by, state, ended });
message!(StepSpecView { name, kind, resources, ports, submit_line });

/// The tasks of an array have their description once between them, or a large one would fill the page.
#[doc(hidden)]
impl Convert for AccountsPage {
    type Encoded = schema::AccountsPage;

    fn to_encoded(&self) -> Self::Encoded {
        let mut numbers = HashMap::new();
        let mut records = Vec::with_capacity(self.records.len());
        for record in &self.records {
            let next = numbers.len() as u32;
            let number = *numbers.entry(Arc::as_ptr(&record.job.spec)).or_insert(next);
            let mut job = if number == next {
                record.job.to_encoded()
            } else {
                JobView { spec: Arc::default(), ..record.job.clone() }.to_encoded()
            };
            job.spec_number = Some(number);
            records.push(schema::AccountsRecord {
                cluster: record.cluster.clone(),
                job,
                usage: record.usage.to_encoded(),
                continued: record.continued,
                cost: record.cost.to_encoded(),
            });
        }
        schema::AccountsPage {
            records,
            next: self.next.clone(),
            now: self.now.to_encoded(),
            clusters: self.clusters.to_encoded(),
            events: self.events.to_encoded(),
            reservations: self.reservations.to_encoded(),
        }
    }

    fn from_encoded(page: Self::Encoded) -> Result<Self, DecodeError> {
        let mut specs: Vec<Arc<JobSpecView>> = Vec::new();
        let mut records = Vec::with_capacity(page.records.len());
        for record in page.records {
            let known = record.job.spec_number.and_then(|number| specs.get(number as usize));
            let mut job = JobView::from_encoded(record.job)?;
            match known {
                Some(spec) => job.spec = spec.clone(),
                None => specs.push(job.spec.clone()),
            }
            records.push(AccountsRecord {
                cluster: record.cluster,
                job,
                usage: Convert::from_encoded(record.usage)?,
                continued: record.continued,
                cost: Convert::from_encoded(record.cost)?,
            });
        }
        Ok(Self {
            records,
            next: page.next,
            now: Convert::from_encoded(page.now)?,
            clusters: Convert::from_encoded(page.clusters)?,
            events: Convert::from_encoded(page.events)?,
            reservations: Convert::from_encoded(page.reservations)?,
        })
    }
}

#[doc(hidden)]
impl Convert for Submit {
    type Encoded = schema::Submit;

    fn to_encoded(&self) -> Self::Encoded {
        let schema::JobRequest { spec, array, hold, others } = self.request.to_encoded();
        schema::Submit {
            token: self.token.to_encoded(),
            spec,
            array,
            hold,
            others,
            payload: self.payload.to_encoded(),
            test_only: self.test_only,
            rules: self.rules.clone(),
            immediate: self.immediate,
            cluster: self.cluster.clone(),
            first_step: self.first_step.to_encoded(),
        }
    }

    fn from_encoded(submit: Self::Encoded) -> Result<Self, DecodeError> {
        let schema::Submit {
            token,
            spec,
            array,
            hold,
            others,
            payload,
            test_only,
            rules,
            immediate,
            cluster,
            first_step,
        } = submit;
        Ok(Self {
            token: Convert::from_encoded(token)?,
            request: Convert::from_encoded(schema::JobRequest { spec, array, hold, others })?,
            payload: Convert::from_encoded(payload)?,
            test_only,
            rules,
            immediate,
            cluster,
            first_step: Convert::from_encoded(first_step)?,
        })
    }
}
