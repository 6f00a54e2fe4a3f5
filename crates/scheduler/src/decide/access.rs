//! Whether a user may run a job so: under that account and QOS, in those partitions and that reservation, and within
//! the limits that hold for them.

use model::associations::{DEFAULT_ACCOUNT, NORMAL_QOS};
use model::{
    AssociationEdit, AssociationEntry, AssociationKey, Caller, Job, JobSpec, Partition, Person, Phase, QosFlag,
    Refusal, RefusalKind, Reservation, Time, Uid,
};

use super::admission::listed;
use crate::accounting::{Payer, counted_partition};
use crate::limits::{self, Arrivals};
use crate::state::State;

fn lowered(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.to_lowercase())
}

/// Fills in the account, association and QOS of `owner`'s job. Returns the enrolment that it needs, if it needs one.
pub fn associate(
    state: &State,
    caller: &Caller,
    owner: Uid,
    spec: &mut JobSpec,
) -> Result<Option<AssociationEdit>, Refusal> {
    let associations = state.associations();
    let person = Person::of(owner);
    let usual = associations.users.get(&person).map(|user| &user.default_account).filter(|name| !name.is_empty());
    let account = lowered(&spec.account).or(usual.cloned()).unwrap_or_else(|| DEFAULT_ACCOUNT.into());
    let own = associations.of_user(&account, &person).map(|association| &association.key);
    let fitting =
        own.filter(|key| key.partition.as_ref().is_none_or(|name| spec.resources.partitions.first() == Some(name)));
    let may_enrol = !state.policy.requires_association && (usual.is_none() || owner == Uid::ROOT);
    let (key, enrolment) = match fitting.last() {
        Some(key) => (key.clone(), None),
        None if may_enrol && account == DEFAULT_ACCOUNT && associations.of_account(&account).is_some() => {
            let mut edit = associations.enrolment(owner);
            // Root keeps the default that it has.
            edit.put.retain(|entry| usual.is_none() || matches!(entry, AssociationEntry::Association(_)));
            (AssociationKey::of_account(&account), Some(edit))
        }
        None => return Err(no_association(state, &person, &account, spec)),
    };
    let allowed = associations.allowed_qos(&key);
    let only = allowed.first().copied().filter(|_| allowed.len() == 1);
    let qos =
        lowered(&spec.qos).unwrap_or_else(|| associations.default_qos(&key).or(only).unwrap_or(NORMAL_QOS).into());
    let exists = associations.qos.contains_key(&qos);
    if !exists || !(allowed.contains(qos.as_str()) || state.is_operator(caller.uid)) {
        let fault =
            if exists { format!("QOS `{qos}` is not for this user") } else { format!("there is no QOS `{qos}`") };
        let choice = listed(allowed.into_iter());
        return Err(RefusalKind::InvalidQos.because(format!("{fault}; in account {account} the user has {choice}")));
    }
    spec.account = account;
    spec.qos = qos;
    spec.association_partition = key.partition;
    Ok(enrolment)
}

fn no_association(state: &State, person: &Person, account: &str, spec: &JobSpec) -> Refusal {
    let associations = state.associations();
    let own = associations.associations.keys().filter(|key| key.user.as_ref() == Some(person));
    let own: Vec<String> = own
        .map(|key| {
            key.partition.as_ref().map_or(key.account.clone(), |name| format!("{} (in partition {name})", key.account))
        })
        .collect();
    let partition = spec.resources.partitions.first().map_or("", String::as_str);
    let fault = if associations.accounts.contains_key(account) {
        format!("the user may not use account `{account}` in partition {partition}")
    } else {
        format!("there is no account `{account}`")
    };
    let detail = if own.is_empty() {
        format!("{fault}, and the user is in no account; an administrator adds one with `sacctmgr add user`")
    } else {
        format!("{fault}; the user has {}", listed(own.iter().map(String::as_str)))
    };
    RefusalKind::InvalidAccount.because(detail)
}

/// Takes out the partitions that the job may not use, and says so. An operator who changes another's job vouches for
/// its owner's groups, which only the owner's own request shows.
pub fn admit(state: &State, caller: &Caller, owner: Uid, spec: &mut JobSpec) -> Result<Vec<String>, Refusal> {
    let is_in = |groups: &[model::Gid]| {
        let is_vouched = caller.uid != owner && state.is_operator(caller.uid);
        let is_member =
            || caller.uid == owner && groups.iter().any(|gid| *gid == caller.gid || caller.groups.contains(gid));
        is_vouched || is_member()
    };
    admit_member(state, owner, spec, is_in)
}

/// `is_in` says whether the owner is in any of some groups.
pub fn admit_member(
    state: &State,
    owner: Uid,
    spec: &mut JobSpec,
    is_in: impl Fn(&[model::Gid]) -> bool,
) -> Result<Vec<String>, Refusal> {
    super::selection::check_label(state, owner, &spec.resources)?;
    if let Some(name) = &spec.resources.reservation {
        let reservation = state.reservations.get(name).ok_or_else(|| {
            let known = listed(state.reservations.keys().map(String::as_str));
            let is_private = state.policy.is_private(model::PrivateData::Reservations);
            let known = if is_private { String::new() } else { format!("; the cluster has {known}") };
            RefusalKind::InvalidReservation.because(format!("there is no reservation `{name}`{known}"))
        })?;
        if reservation.record.floating.is_some() {
            return Err(RefusalKind::InvalidReservation
                .because(format!("{name} floats ahead of the present, so no job runs in it")));
        }
        if owner != Uid::ROOT
            && !is_for(state, &reservation.record, owner, spec.account.as_str(), is_in(&reservation.record.groups))
        {
            return Err(RefusalKind::ReservationDenied
                .because(format!("{name} is not for this user in account {}", spec.account.as_str())));
        }
    } else if state.associations().qos.get(spec.qos.as_str()).is_some_and(|qos| qos.has(QosFlag::RequiresReservation)) {
        return Err(
            RefusalKind::InvalidQos.because(format!("QOS {} is only for jobs with a --reservation", spec.qos.as_str()))
        );
    }
    let partitions = spec.resources.partitions.iter().filter_map(|name| state.policy.partition(name));
    let denials = partitions
        .filter_map(|each| Some((each.name.clone(), deny(state, each, owner, spec, is_in(&each.allow_groups))?)));
    let mut denials: Vec<(String, Refusal)> = denials.collect();
    spec.resources.partitions.retain(|name| denials.iter().all(|(denied, _)| denied != name));
    if let Some((_, refusal)) = denials.pop_if(|_| spec.resources.partitions.is_empty()) {
        return Err(refusal);
    }
    Ok(denials
        .into_iter()
        .map(|(_, refusal)| format!("one of its partitions cannot run the job: {}", refusal.detail))
        .collect())
}

fn is_within(state: &State, account: &str, list: &[String]) -> bool {
    list.iter().any(|listed| state.associations().is_within(account, &listed.to_lowercase()))
}

pub fn is_for(state: &State, reservation: &Reservation, uid: Uid, account: &str, is_in_groups: bool) -> bool {
    let Reservation { users, groups, accounts, denied_users, denied_accounts, .. } = reservation;
    ((users.is_empty() && groups.is_empty()) || users.contains(&uid) || (is_in_groups && !groups.is_empty()))
        && (accounts.is_empty() || is_within(state, account, accounts))
        && !denied_users.contains(&uid)
        && !is_within(state, account, denied_accounts)
}

fn deny(state: &State, partition: &Partition, owner: Uid, spec: &JobSpec, is_in_groups: bool) -> Option<Refusal> {
    let Partition { name, allow_accounts, deny_accounts, allow_qos, deny_qos, .. } = partition;
    let account = spec.account.as_str();
    let qos = spec.qos.as_str();
    let has_qos = |list: &[String]| list.iter().any(|listed| listed.eq_ignore_ascii_case(qos));
    let person = Person::of(owner);
    let own = state.associations().of_user(account, &person);
    let own = own.filter_map(|association| association.key.partition.as_ref()).find(|own| *own == name);
    Some(if own != spec.association_partition.as_ref() {
        // A job has one association, whose limits would not be those of this partition.
        RefusalKind::InvalidAccount
            .because(format!("the user's association with {account} for the job's first partition is not for {name}"))
    } else if partition.root_only && owner != Uid::ROOT {
        RefusalKind::AccessDenied.because(format!("partition {name} is for root alone"))
    } else if partition.refuses_root && owner == Uid::ROOT {
        RefusalKind::AccessDenied.because(format!("partition {name} runs no job of root's"))
    } else if partition.requires_reservation && spec.resources.reservation.is_none() {
        RefusalKind::AccessDenied.because(format!("partition {name} is only for jobs with a --reservation"))
    } else if !partition.takes_jobs_from(spec.options.submit_host.as_bytes()) {
        let hosts = listed(partition.submit_hosts.iter().map(String::as_str));
        RefusalKind::AccessDenied.because(format!("partition {name} takes only jobs that are submitted on {hosts}"))
    } else if !(partition.allow_groups.is_empty() || is_in_groups || owner == Uid::ROOT) {
        RefusalKind::GroupDenied.because(format!("`scontrol show partition {name}` lists the groups that may use it"))
    } else if !(allow_accounts.is_empty() || is_within(state, account, allow_accounts))
        || is_within(state, account, deny_accounts)
    {
        RefusalKind::InvalidAccount.because(format!("partition {name} is not for account {account}"))
    } else if !(allow_qos.is_empty() || has_qos(allow_qos)) || has_qos(deny_qos) {
        RefusalKind::InvalidQos.because(format!("partition {name} is not for QOS {qos}"))
    } else {
        return None;
    })
}

/// Refuses one job too many, and warns of one that its limits will never let start. `before` is the job as it is, if
/// this is a change.
pub fn check_limits(
    state: &State,
    now: Time,
    job: &Job,
    before: Option<&Job>,
    arrivals: &mut Arrivals,
) -> Result<Option<String>, Refusal> {
    if !state.accounting.summary.has_limits {
        return Ok(None);
    }
    let refusal = |breach: &limits::Breach<'_>| RefusalKind::Policy.because(format!("{}: {breach}", breach.code()));
    let counted = before.map(|job| state.accounting.scopes(&state.policy, &Payer::of(job), counted_partition(job)));
    arrivals.admit(state, job, &counted.unwrap_or_default()).map_err(|breach| refusal(&breach))?;
    match crate::placement::lasting_limit(state, now, job) {
        Some(breach) if breach.denies(state, job) => Err(refusal(&breach)),
        breach => {
            Ok(breach.map(|breach| format!("the job will wait until a limit is changed: {breach} ({})", breach.code())))
        }
    }
}

/// A job that has ended comes back only if its owner could still submit it. Returns it as it will wait, with the
/// enrolment that it needs.
pub fn readmit(
    state: &State,
    now: Time,
    caller: &Caller,
    job: &Job,
    arrivals: &mut Arrivals,
) -> Result<(JobSpec, Option<AssociationEdit>), Refusal> {
    let mut job = Job { phase: Phase::Pending, ..job.clone() };
    super::magnetic::let_go(&mut job.spec);
    if job.spec.resources.partitions.iter().all(|name| state.policy.partition(name).is_none()) {
        return Err(RefusalKind::InvalidPartition.because(format!("there is no partition {} now", job.partition())));
    }
    let enrolment = associate(state, caller, job.uid, &mut job.spec)?;
    // A coordinator's request does not show the owner's groups.
    if caller.uid == job.uid {
        admit(state, caller, job.uid, &mut job.spec)?;
    }
    check_limits(state, now, &job, None, arrivals)?;
    Ok((job.spec.to_spec(), enrolment))
}
