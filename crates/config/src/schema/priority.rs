//! `priority.*`: the order of the queue.

use model::TresWeights;

use super::{AUTO, Kind, Row, row, weight};
use crate::Service::Controller;
use crate::value::{flag, seconds, unless};

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("priority.fair-share", Kind::Number => AUTO, [Controller],
        "The weight of fair share. `auto` is 0 until the site has added an account, and then 10000.",
        Once |text| priority.weights.fair_share = unless(AUTO, text, weight)?),
    row!("priority.age", Kind::Number => AUTO, [Controller],
        "The weight of the time that a job has waited. `auto` is 0 until the site has added an account, and then 1000.",
        Once |text| priority.weights.age = unless(AUTO, text, weight)?),
    row!("priority.size", Kind::Number => "0", [Controller],
        "The weight of a job's part of the cluster.",
        Once |text| priority.weights.size = weight(text)?),
    row!("priority.partition", Kind::Number => "0", [Controller],
        "The weight of the partition's `priority-factor`.",
        Once |text| priority.weights.partition = weight(text)?),
    row!("priority.qos", Kind::Number => "0", [Controller],
        "The weight of the QOS's priority.",
        Once |text| priority.weights.qos = weight(text)?),
    row!("priority.association", Kind::Number => "0", [Controller],
        "The weight of the association's priority.",
        Once |text| priority.weights.association = weight(text)?),
    row!("priority.tres", Kind::List => "none", [Controller],
        "Weights such as `CPU=1000,Mem=2000,GRES/gpu=3000`. A job gets each times its part of what the cluster has.",
        Once |text| priority.tres_weights = unless("none", text, TresWeights::signed)?),
    row!("priority.max-tres", Kind::Flag => "false", [Controller],
        "Whether only the largest term of a partition's `billing-weights` is charged on each node, and not their sum.",
        Once |text| priority.bills_largest_tres = flag(text)?),
    row!("priority.favour-small", Kind::Flag => "false", [Controller],
        "Whether small jobs get the larger size factor, rather than large ones.",
        Once |text| priority.favour_small = flag(text)?),
    row!("priority.max-age", Kind::Seconds => "7d", [Controller],
        "The wait at which the age factor is full.",
        Once |text| priority.max_age_seconds = seconds(text, 1)?),
    row!("priority.half-life", Kind::Seconds => "7d", [Controller],
        "The time in which past usage counts half as much. With 0 it never decays.",
        Once |text| priority.half_life_seconds = seconds(text, 0)?),
    row!("priority.period", Kind::Seconds => "10", [Controller],
        "How often usage is counted and priorities follow it, while there are jobs.",
        Once |text| priority.period_seconds = seconds(text, 1)?),
];
