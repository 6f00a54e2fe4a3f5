//! `scontrol update NodeName=`.

use std::net::IpAddr;

use model::grammar::{FEATURE, hostlist, is_feature};
use model::{
    FeatureList, MarkKind, NodeOrder, NodeOverrides, ParseError, PowerState, Refusal, RefusalKind, Text, Urgency,
};

use super::error::ScontrolError;
use super::session::Session;
use super::update::{self, Pair, number, set, words_of};
use crate::Error;
use crate::getopt::utf8;
use crate::own_job::{self, OwnJob};
use crate::slurm::keywords::abbreviates;

type Key = update::Key<NodeOrder>;

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    Key::key("ActiveFeatures", 2, "The same as Features", features),
    Key::key("AvailableFeatures", 2, "The same as Features", features),
    Key::key("Comment", 3, "A remark", |o, v| set(&mut o.overrides.comment, v.clone())),
    Key::key("Extra", 1, "Another remark", |o, v| set(&mut o.overrides.extra, v.clone())),
    Key::key("Features", 1, "What --constraint can ask for, in place of the node's own list", features),
    Key::key("NodeAddr", 5, "Where srun tries it first; one for each node", |o, v| set(&mut o.overrides.address, words_of(v)?.into())),
    Key::key("NodeHostName", 5, "The host name that is shown; one for each node", |o, v| set(&mut o.overrides.host_name, words_of(v)?.into())),
    Key::key("Reason", 3, "Why it is out of service", reason),
    Key::key("State", 1, "DRAIN, DOWN or FAIL, with a Reason; FUTURE; RESUME or IDLE to lift those, and UNDRAIN all but DOWN and FUTURE; POWER_DOWN, POWER_DOWN_ASAP, POWER_DOWN_FORCE or POWER_UP; CANCEL_REBOOT", state),
    Key::key("Weight", 1, "Lower weights are used first", weight),
];

pub const REFUSED: &[&str] = &["CpuBind", "Gres", "ResumeAfter"];

pub fn main(session: &mut Session, list: &Text, pairs: &[Pair]) -> Result<(), Error> {
    let result = send(session, list, read(pairs)?);
    session.unless_refused(update::FAILED, result).map(drop)
}

pub fn send(session: &mut Session, list: &Text, mut order: NodeOrder) -> Result<(), Error> {
    order.nodes = match utf8(list)? {
        "ALL" => session.client.nodes()?.into_iter().map(|view| view.node.name).collect(),
        list => hostlist::expand(list)?,
    };
    if order.nodes.is_empty() {
        return Err(Refusal::from(RefusalKind::InvalidNode).into());
    }
    if order.overrides.address.is_none() && order.overrides.host_name.is_none() {
        return send_order(session, order);
    }
    for order in one_for_each_node(order)? {
        send_order(session, order)?;
    }
    Ok(())
}

/// `NodeAddr` and `NodeHostName` are lists that go with the list of nodes.
fn one_for_each_node(mut order: NodeOrder) -> Result<Vec<NodeOrder>, Error> {
    let nodes = std::mem::take(&mut order.nodes);
    let addresses = hosts_for("NodeAddr", order.overrides.address.take(), nodes.len())?;
    let host_names = hosts_for("NodeHostName", order.overrides.host_name.take(), nodes.len())?;
    let orders = nodes.into_iter().zip(addresses).zip(host_names).map(|((node, address), host_name)| {
        let overrides = NodeOverrides { address, host_name, ..order.overrides.clone() };
        NodeOrder { nodes: vec![node], overrides, ..order.clone() }
    });
    Ok(orders.collect())
}

/// An empty list gives every node its own back.
fn hosts_for(key: &str, list: Option<String>, nodes: usize) -> Result<Vec<Option<String>>, Error> {
    let Some(list) = list.as_ref().filter(|list| !list.is_empty()) else { return Ok(vec![list; nodes]) };
    let are_addresses = list.split(',').all(|each| each.parse::<IpAddr>().is_ok());
    if !are_addresses && list.contains(':') {
        return Err(ScontrolError::HostWithPort { key: key.into() }.into());
    }
    let hosts = if are_addresses { list.split(',').map(String::from).collect() } else { hostlist::expand(list)? };
    if hosts.len() != nodes {
        return Err(ScontrolError::HostCount { key: key.into(), given: hosts.len(), nodes }.into());
    }
    Ok(hosts.into_iter().map(Some).collect())
}

pub fn send_order(session: &mut Session, order: NodeOrder) -> Result<(), Error> {
    // The jobs of a node that goes down are stopped, and this command may be in one of them.
    let may_hit = (matches!(order.mark, Some(MarkKind::Down | MarkKind::Future)) || order.urgency == Urgency::Force)
        && OwnJob::find().is_some();
    let send = || Ok(session.client.order_nodes(order)?);
    if may_hit { own_job::around(None, send, |_| true) } else { send() }.map(drop)
}

fn read(pairs: &[Pair]) -> Result<NodeOrder, Error> {
    let mut order: NodeOrder = update::read(KEYS, REFUSED, pairs)?;
    if order.mark.is_some_and(|mark| mark != MarkKind::Future) && order.reason.as_ref().is_none_or(Text::is_empty) {
        return Err(ScontrolError::NoReason.into());
    }
    // Scripts for Slurm's clouds give one.
    if order.power.is_some() && order.reason.take().is_some() {
        crate::error::say("scontrol", "warning: Reason is not kept: a node that sleeps is still in service");
    }
    Ok(order)
}

fn features(order: &mut NodeOrder, value: &Text) -> Result<(), Error> {
    let names = words_of(value)?.split(',').filter(|name| !name.is_empty());
    if let Some(name) = names.clone().find(|name| !is_feature(name)) {
        return Err(ParseError::malformed(name, FEATURE).into());
    }
    set(&mut order.overrides.features, FeatureList { names: names.map(str::to_owned).collect() })
}

/// Scripts often quote it once more than the shell needs.
fn reason(order: &mut NodeOrder, value: &Text) -> Result<(), Error> {
    match value.as_bytes() {
        [b'"', inner @ .., b'"'] => set(&mut order.reason, inner.into()),
        _ => set(&mut order.reason, value.clone()),
    }
}

fn weight(order: &mut NodeOrder, value: &Text) -> Result<(), Error> {
    let is_greatest = ["UNLIMITED", "INFINITE"].iter().any(|word| abbreviates(value, word, word.len()));
    set(&mut order.overrides.weight, if is_greatest { u32::MAX } else { number(value)? })
}

fn state(order: &mut NodeOrder, value: &Text) -> Result<(), Error> {
    let text = utf8(value)?;
    order.stays_down = abbreviates(value, "UNDRAIN", 3);
    order.urgency = Urgency::named(text).unwrap_or_default();
    order.cancels_reboot = text.eq_ignore_ascii_case("CANCEL_REBOOT");
    (order.mark, order.resume, order.power) = match text.to_ascii_uppercase().as_str() {
        _ if abbreviates(value, "DRAINED", 3) || abbreviates(value, "DRAINING", 3) => {
            (Some(MarkKind::Drain), false, None)
        }
        "DOW" | "DOWN" => (Some(MarkKind::Down), false, None),
        _ if abbreviates(value, "FAILING", 3) => (Some(MarkKind::Fail), false, None),
        _ if order.stays_down || abbreviates(value, "RESUME", 3) || abbreviates(value, "IDLE", 3) => (None, true, None),
        _ if abbreviates(value, "FUTURE", 3) => (Some(MarkKind::Future), false, None),
        "CANCEL_REBOOT" => (None, false, None),
        "POWER_DOWN" | "POWER_DOWN_ASAP" | "POWER_DOWN_FORCE" => (None, false, Some(PowerState::PoweringDown)),
        "POWER_UP" => (None, false, Some(PowerState::PoweringUp)),
        _ => {
            return Err(ParseError::malformed(text, "DRAIN, DOWN, FAIL, FUTURE, RESUME, POWER_DOWN or POWER_UP").into());
        }
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(line: &str) -> Result<NodeOrder, String> {
        read(&update::pairs_of(line)).map_err(|error| error.to_string())
    }

    #[test]
    fn taking_a_node_out_of_service_needs_a_reason() {
        let drain = order("state=drain reason='\"bad disk\"'").unwrap();
        assert_eq!((drain.mark, drain.reason), (Some(MarkKind::Drain), Some("bad disk".into())));
        assert!(order("State=DOWN Reason=").unwrap_err().contains("must specify a reason"));
        assert!(order("State=Resume").unwrap().resume);
        assert_eq!(order("State=power_down").unwrap().power, Some(PowerState::PoweringDown));
        assert_eq!(order("State=power_down Reason=idle").unwrap(), order("State=power_down").unwrap());
        assert_eq!(order("State=power_down_force").unwrap().urgency, Urgency::Force);
    }

    #[test]
    fn a_list_of_addresses_goes_with_the_list_of_nodes() {
        let addresses = |line: &str| {
            let order = NodeOrder { nodes: vec!["n1".into(), "n2".into()], ..order(line).unwrap() };
            let orders = one_for_each_node(order).map_err(|error| error.to_string())?;
            Ok::<_, String>(Vec::from_iter(
                orders.iter().map(|order| order.overrides.address.as_deref().unwrap_or_default().to_owned()),
            ))
        };
        assert_eq!(addresses("NodeAddr=10.0.0.[7-8]").unwrap(), ["10.0.0.7", "10.0.0.8"]);
        assert_eq!(addresses("NodeAddr=fd00::1,fd00::2").unwrap(), ["fd00::1", "fd00::2"]);
        assert!(addresses("NodeAddr=10.0.0.7").unwrap_err().contains("one entry for each node: it has 1, for 2"));
    }

    #[test]
    fn states_and_features_that_cannot_be_are_refused() {
        assert!(order("State=CLOUD").unwrap_err().starts_with("Invalid State value: `CLOUD`"));
        assert!(order("Features='a,b c'").unwrap_err().starts_with("Invalid Features value: `b c`"));
    }
}
