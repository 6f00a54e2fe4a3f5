//! `partitions.NAME.*`.

use model::{ParseError, PartitionState};

use super::{AUTO, Kind, Row, nodes, row};
use crate::Service::Controller;
use crate::value::{flag, unless};

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("partitions.NAME.nodes", Kind::Hosts => "all", [Controller],
        "The partition's nodes, such as `node[01-16],gpu1`, or `all`.",
        PerPartition |text| nodes = unless("all", text, nodes)?),
    row!("partitions.NAME.default", Kind::Flag => "false", [Controller],
        "Whether jobs that name no partition go here.",
        PerPartition |text| default = flag(text)?),
    row!("partitions.NAME.max-time", Kind::TimeLimit => "unlimited", [Controller],
        "The longest time limit that a job may ask for.",
        PerPartition |text| max_time = text.parse()?),
    row!("partitions.NAME.default-time", Kind::TimeLimit => AUTO, [Controller],
        "The time limit of a job that asks for none. `auto` is `max-time`.",
        PerPartition |text| default_time = unless(AUTO, text, str::parse)?),
    row!("partitions.NAME.state", Kind::OneOf(&["up", "down", "drain", "inactive"]) => "up", [Controller],
        "`down` takes jobs and starts none, `drain` starts jobs and takes none, and `inactive` does neither.",
        PerPartition |text| state = partition_state(text)?),
];

fn partition_state(text: &str) -> Result<PartitionState, ParseError> {
    PartitionState::named(text).ok_or_else(|| ParseError::malformed(text, "up, down, drain or inactive"))
}
