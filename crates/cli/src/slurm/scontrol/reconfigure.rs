//! `scontrol reconfigure` and `cluster`, which scripts for Slurm run before they go on.

use model::{AdminLevel, RefusalKind, Text};

use super::NAME;
use super::error::Complaint;
use super::session::Session;
use crate::associations::AccountingDb;
use crate::error::say;
use crate::getopt::utf8;
use crate::{Error, ask, names};

/// Settings take effect as they are set, so this changes nothing: it returns once the controller answers, and fails for
/// those for whom Slurm's would.
pub fn main(session: &mut Session, _: &[Text]) -> Result<(), Error> {
    let me = names::me();
    let is_administrator = session.client.cluster()?.policy.is_administrator(me)
        || AccountingDb::read(&mut session.client)?.associations.level(me) == AdminLevel::Administrator;
    if !is_administrator {
        return session.fail(Complaint::Invalid { tried: "slurm_reconfigure error", kind: RefusalKind::AccessDenied });
    }
    if !session.options.quiet {
        say(
            NAME,
            "warning: no file is read again: `stokehold config` and `snap set` take effect by themselves, \
             and config.d at `snap restart stokehold`",
        );
    }
    Ok(())
}

pub fn cluster(session: &mut Session, names: &[Text]) -> Result<(), Error> {
    for name in names {
        ask::expect_cluster(&mut session.client, utf8(name)?)?;
    }
    Ok(())
}
