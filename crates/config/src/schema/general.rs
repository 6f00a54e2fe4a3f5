//! The settings of every host: its roles, and how it finds the others.

use super::{AUTO, Kind, LOG_LEVELS, Row, log_level, row};
use crate::Mode;
use crate::Service::{self, Compute, Controller, Dbd, Gateway};
use crate::value::{self, address, unless};

const CONTROLLER_PORT: u16 = 7817;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("snap.mode", Kind::SomeOf(Mode::WORDS) => "none", [],
        "This host's roles, which decide the services that run. Only `compute` and `all` make it a node.",
        Once |text| mode = text.parse()?),
    row!("cluster-name", Kind::Name => "stokehold", [Controller],
        "The name that `sbatch --parsable`, `sacct` and `SLURM_CLUSTER_NAME` give.",
        Once |text| cluster_name = value::name(text)?),
    row!("log-level", Kind::OneOf(LOG_LEVELS) => "info", Service::ALL,
        "How much the daemons log.",
        Once |text| log_level = log_level(text)?),

    row!("controller.address", Kind::Address => AUTO, [Dbd, Gateway, Compute],
        "Where the other daemons dial the controller. `auto` is this host, at `controller.listen`.",
        Once |text| controller.address = unless(AUTO, text, |text| address(text, CONTROLLER_PORT))?),
    row!("controller.listen", Kind::Address => "127.0.0.1:7817", Service::ALL,
        "Where the controller listens.",
        Once |text| controller.listen = address(text, CONTROLLER_PORT)?),
];
