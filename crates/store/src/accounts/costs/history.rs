//! Follows the facts about nodes and reservations into periods. A period that has ended is never changed.

use model::{Event, Fact, Inventory, Mark, MarkKind, NodeChange, NodeFact, NodeSpec, PowerState, Time, limits};
use proto::Message;

use super::span;
use crate::sql::{Connection, Insert};
use crate::{Error, values};

static HISTORY: Insert = Insert::replacing("history", "journal kind name started", "ended span record");

#[derive(Clone, Copy)]
pub(super) enum Kind {
    NodeSpec = 0,
    Condition = 1,
    Reservation = 2,
    /// A node's [`Mark`]s, with their reasons: an order's or the cluster's, and the node's own.
    Mark = 3,
    Fault = 4,
}

/// What keeps a node from working. One that works has no such period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCondition {
    pub down: bool,
    /// By an administrator, and by the node itself.
    pub drained: bool,
    pub faulty: bool,
    /// Powered down. It is not yet while it goes down, and no longer while it comes up.
    pub asleep: bool,
}

proto::message!(NodeCondition { down, drained, faulty, asleep });

struct History<'c> {
    connection: &'c mut Connection,
    journal: i64,
    at: Time,
}

pub async fn follow(connection: &mut Connection, journal: i64, facts: &[Fact]) -> Result<(), Error> {
    for fact in facts {
        let mut history = History { connection, journal, at: fact.at };
        match &fact.event {
            Event::Node(NodeFact { name, change }) => history.node(name, change).await?,
            Event::Reservation(change) => {
                let record = change.reservation.as_ref().map(Message::encode_to_vec);
                history.change(Kind::Reservation, &change.name, |_| record).await?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn billed_spec(spec: &NodeSpec) -> Vec<u8> {
    let Inventory { cpus, memory, gres, .. } = spec.inventory.clone();
    let inventory = Inventory { cpus, memory, gres, ..Inventory::default() };
    NodeSpec { inventory, pricing: spec.pricing.clone(), ..NodeSpec::default() }.encode_to_vec()
}

impl History<'_> {
    async fn node(&mut self, name: &str, change: &NodeChange) -> Result<(), Error> {
        match change {
            NodeChange::Registered(spec) => self.change(Kind::NodeSpec, name, |_| Some(billed_spec(spec))).await,
            NodeChange::Deleted => {
                for kind in [Kind::NodeSpec, Kind::Mark, Kind::Fault] {
                    self.change(kind, name, |_| None).await?;
                }
                self.condition(name, |_| NodeCondition::default()).await
            }
            NodeChange::Marked(change) => {
                self.change(Kind::Mark, name, |_| change.mark.as_ref().map(Mark::encode_to_vec)).await?;
                let down =
                    change.mark.as_ref().is_some_and(|mark| matches!(mark.kind, MarkKind::Down | MarkKind::Future));
                self.condition(name, |was| NodeCondition { down, drained: change.mark.is_some() && !down, ..was }).await
            }
            NodeChange::Faulted(change) => {
                self.change(Kind::Fault, name, |_| change.mark.as_ref().map(Mark::encode_to_vec)).await?;
                self.condition(name, |was| NodeCondition { faulty: change.mark.is_some(), ..was }).await
            }
            NodeChange::Powered(power) => {
                self.condition(name, |was| NodeCondition { asleep: power.state == PowerState::Asleep, ..was }).await
            }
            _ => Ok(()),
        }
    }

    async fn condition(
        &mut self,
        name: &str,
        change: impl FnOnce(NodeCondition) -> NodeCondition,
    ) -> Result<(), Error> {
        let change = |was: Option<Vec<u8>>| {
            let is = change(was.and_then(|was| NodeCondition::decode(&was[..]).ok()).unwrap_or_default());
            (is != NodeCondition::default()).then(|| is.encode_to_vec())
        };
        self.change(Kind::Condition, name, change).await
    }

    /// `change` gets the record that holds now, if any, and gives the one that is to.
    async fn change(
        &mut self,
        kind: Kind,
        name: &str,
        change: impl FnOnce(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<(), Error> {
        // No controller accepts such a name, and a server would refuse it and so hold up the accounts for good.
        if name.len() > limits::HOST_NAME_BYTES || name.contains('\0') {
            return Ok(());
        }
        let journal = self.journal;
        let kind = kind as i64;
        let sql = "SELECT started, ended, record FROM history WHERE journal = ? AND kind = ? AND name = ? \
                   ORDER BY started DESC LIMIT 1";
        let (started, ended, record) = match self.connection.row(sql, &values![journal, kind, name]).await? {
            Some(row) => (Time(row.get(0)?), Time(row.get(1)?), Some(row.get::<Vec<u8>>(2)?)),
            None => (self.at, self.at, None),
        };
        let old = record.filter(|_| ended == Time::NEVER);
        let new = change(old.clone());
        if new == old {
            return Ok(());
        }
        // Periods do not overlap, even if the controller's clock has gone back.
        let at = self.at.max(if old.is_some() { started } else { ended });
        for (started, ended, record) in [(started, at, old), (at, Time::NEVER, new)] {
            if let Some(record) = record {
                let row = values![journal, kind, name, started.0, ended.0, span(started, ended), record];
                HISTORY.run(self.connection, &row).await?;
            }
        }
        Ok(())
    }
}
