//! `scontrol update SuspendExcNodes=`, `+=` and `-=`: the nodes that are not powered down for being idle.

use std::collections::BTreeSet;

use model::grammar::hostlist;
use model::{NodeOrder, NodeOverrides, Text};

use super::error::ScontrolError;
use super::session::Session;
use super::update::{self, Pair, words_of};
use super::update_node::send_order;
use crate::Error;

const KEY: &str = "SuspendExcNodes";

/// What follows the key's name: nothing, `+` or `-`.
pub fn sign_of(key: &Text) -> Option<&[u8]> {
    let (name, sign) = key.as_bytes().split_at_checked(KEY.len())?;
    (name.eq_ignore_ascii_case(KEY.as_bytes()) && matches!(sign, b"" | b"+" | b"-")).then_some(sign)
}

pub fn main(session: &mut Session, pairs: &[Pair]) -> Result<(), Error> {
    let [(key, Some(list))] = pairs else {
        return Err(ScontrolError::InvalidPowerUpdate { key: KEY }.into());
    };
    let named = BTreeSet::from_iter(hostlist::expand(words_of(list)?)?);
    let by_settings = session.client.cluster()?.policy.power.keep_awake;
    let (kept, released) = match sign_of(key) {
        Some(b"+") => (named, BTreeSet::new()),
        Some(b"-") => (BTreeSet::new(), named),
        _ => {
            let nodes = session.client.nodes()?.into_iter().map(|view| view.node);
            let awake =
                nodes.filter(|node| node.overrides.keep_awake.unwrap_or_default() || by_settings.contains(&node.name));
            let released = awake.map(|node| node.name).filter(|name| !named.contains(name)).collect();
            (named, released)
        }
    };
    let result = send(session, kept, true).and_then(|()| send(session, released.clone(), false));
    if session.unless_refused(update::FAILED, result)?.is_none() {
        return Ok(());
    }
    let staying = hostlist::compress(by_settings.iter().filter(|name| released.contains(*name)));
    if !staying.is_empty() {
        let why = "it is in the setting power.keep-awake, or is the controller's host";
        crate::error::say("scontrol", format!("warning: {staying} stays awake: {why}"));
    }
    Ok(())
}

fn send(session: &mut Session, nodes: BTreeSet<String>, keep_awake: bool) -> Result<(), Error> {
    let overrides = NodeOverrides { keep_awake: Some(keep_awake), ..NodeOverrides::default() };
    let order = NodeOrder { nodes: nodes.into_iter().collect(), overrides, ..NodeOrder::default() };
    send_order(session, order)
}
