//! `scontrol reboot` and `cancel_reboot`.

use model::{NextState, NodeOrder, ParseError, RebootOrder, Text};

use super::session::Session;
use super::update_node;
use crate::Error;
use crate::getopt::utf8;

const FAILED: &str = "scontrol_reboot_nodes error";

pub fn order(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    let mut reboot = RebootOrder::default();
    let mut nodes = None;
    for word in words {
        let text = utf8(word)?;
        match text.split_once('=') {
            None if text.eq_ignore_ascii_case("ASAP") => reboot.is_asap = true,
            None if nodes.is_none() => nodes = Some(word),
            Some((key, value)) if key.eq_ignore_ascii_case("nextstate") => {
                let next = NextState::named(value).filter(|next| *next != NextState::Unchanged);
                reboot.next = next.ok_or_else(|| ParseError::malformed(value, "RESUME or DOWN"))?;
            }
            Some((key, value)) if key.eq_ignore_ascii_case("reason") => {
                reboot.reason = Some(value.trim_matches('"').into())
            }
            _ => return Err(ParseError::malformed(text, "ASAP, nextstate=, reason= or the one list of nodes").into()),
        }
    }
    let last = words.last().map(Text::to_string).unwrap_or_default();
    let nodes = nodes.ok_or_else(|| ParseError::malformed(&last, "a list of nodes, or ALL"))?;
    send(session, nodes, NodeOrder { reboot: Some(reboot), ..NodeOrder::default() })
}

pub fn cancel(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    send(session, &words[0], NodeOrder { cancels_reboot: true, ..NodeOrder::default() })
}

fn send(session: &mut Session, nodes: &Text, order: NodeOrder) -> Result<(), Error> {
    let result = update_node::send(session, nodes, order);
    session.unless_refused(FAILED, result).map(drop)
}
