//! What associations and QOS have used, and the fair share that follows from it.

use crate::{AssociationKey, Money, TresCount, Uid};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TresSeconds {
    pub tres: String,
    pub seconds: f64,
}

/// What has been used, less what has decayed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TresUsage {
    pub amounts: Vec<TresSeconds>,
    pub wall_seconds: f64,
}

/// What an association or a QOS has used, as a snapshot keeps it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UsageRecord {
    pub association: Option<AssociationKey>,
    pub qos: Option<String>,
    /// Up to the last decay, and since.
    pub decayed: TresUsage,
    pub fresh: TresUsage,
    /// In the month of the last decay.
    pub spent: Money,
}

/// Running jobs' usage is counted up to the fact's time, and priorities follow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UsageDecay {
    /// The part of earlier usage that has not decayed.
    pub kept: f64,
    /// A calendar month has begun since the last, so budgets start afresh.
    pub new_month: bool,
}

/// One line of `sshare`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FairShare {
    pub key: AssociationKey,
    /// 0 for `root`.
    pub depth: u32,
    /// Absent for `fairshare=parent`.
    pub shares: Option<u32>,
    /// Among its siblings.
    pub norm_shares: f64,
    /// In billing-seconds.
    pub raw_usage: f64,
    /// Of the cluster's, and of its parent's.
    pub norm_usage: f64,
    pub effective_usage: f64,
    /// May be infinite.
    pub level_fair_share: f64,
    /// Of a user.
    pub fair_share: Option<f64>,
    /// TRES-minutes: used, left to the running jobs by their time limits, and allowed by GrpTRESMins.
    pub used_minutes: Vec<TresCount>,
    pub running_minutes: Vec<TresCount>,
    pub allowed_minutes: Vec<TresCount>,
    /// This month, by the prices in force as its jobs ran.
    pub spent: Money,
    pub budget: Option<Money>,
}

/// What the limits of an association or a QOS are held against. Each is named by its id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// Alone: this one, with all beneath it. With `qos`: the jobs of this account in that QOS.
    pub association: Option<u32>,
    pub qos: Option<u32>,
    /// With `qos`: the jobs of this user in it.
    pub user: Option<Uid>,
    pub running: u64,
    /// Those that wait or run.
    pub submitted: u64,
    pub in_use: Vec<TresCount>,
    /// As in [`FairShare`].
    pub used_minutes: Vec<TresCount>,
    pub running_minutes: Vec<TresCount>,
    pub wall_seconds: f64,
    pub raw_usage: f64,
    /// The waiting jobs whose age counts against an accrue limit.
    pub accruing: u64,
}
