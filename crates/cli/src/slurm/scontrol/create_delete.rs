//! `scontrol create` and `delete`, and how an order about a partition or a reservation is sent.

use model::{ClusterOrder, NodeOrder, Text};

use super::error::{Complaint, ScontrolError};
use super::session::Session;
use super::update::{self, is_node_key, is_partition_key, is_reservation_key};
use super::{update_node, update_partition, update_reservation};
use crate::Error;
use crate::getopt::utf8;

pub fn create(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    let mut pairs = update::pairs(words);
    // A reservation may name a partition, and needs no name of its own.
    if pairs.iter().any(|(key, _)| is_reservation_key(key)) {
        let name = update::take(&mut pairs, is_reservation_key);
        pairs.retain(|(key, value)| !(is_reservation_key(key) && value.is_none()));
        update_reservation::create(session, name.as_ref(), &pairs)
    } else if let Some(name) = update::take(&mut pairs, is_partition_key) {
        update_partition::create(session, &name, &pairs)
    } else if pairs.iter().any(|(key, _)| is_node_key(key)) {
        Err(ScontrolError::CreatesNode.into())
    } else {
        let first = words.first().cloned().unwrap_or_default();
        Err(ScontrolError::InvalidCreation { entity: first }.into())
    }
}

pub fn delete(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    let [(key, Some(name))] = &update::pairs(words)[..] else {
        return Err(ScontrolError::InvalidDeletion.into());
    };
    let (what, result) = if is_partition_key(key) {
        ("partition", send(session, ClusterOrder::DeletePartition(utf8(name)?.into())).map(drop))
    } else if is_reservation_key(key) {
        ("reservation", send(session, ClusterOrder::DeleteReservation(utf8(name)?.into())).map(drop))
    } else if is_node_key(key) {
        ("node", update_node::send(session, name, NodeOrder { delete: true, ..NodeOrder::default() }))
    } else {
        return session.fail(Complaint::UnknownDeletion { key: key.clone(), name: name.clone() });
    };
    session.unless_refused(&format!("delete_{what} {key}={name}"), result).map(drop)
}

/// Returns the name of a new reservation.
pub fn send(session: &mut Session, order: ClusterOrder) -> Result<Option<String>, Error> {
    Ok(session.client.order_cluster(order)?)
}
