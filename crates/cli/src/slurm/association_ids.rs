//! The ids of associations and QOS. A record names them, and the roster as it is now has their numbers.

use std::collections::BTreeMap;

use model::roster_entry::Kind;
use model::{AssociationKey, Job, Person};
use wire::client::Client;
use wire::{RosterPage, RosterQuery, request};

use crate::Error;
use crate::ask::answer;

#[derive(Clone, Debug, Default)]
pub struct Ids {
    cluster: String,
    associations: BTreeMap<AssociationKey, u32>,
    qos: BTreeMap<String, u32>,
}

impl Ids {
    pub fn ask(client: &mut Client) -> Result<Self, Error> {
        let (mut ids, mut skip, mut version) = (Self::default(), 0, 0);
        loop {
            let page: RosterPage = answer!(client, request::Kind::Roster(RosterQuery { skip }) => Roster)?;
            if std::mem::replace(&mut version, page.version) != page.version && skip > 0 {
                (ids, skip) = (Self::default(), 0);
                continue;
            }
            for kind in page.entries.into_iter().filter_map(|entry| entry.kind) {
                match kind {
                    Kind::Association(association) => _ = ids.associations.insert(association.key, association.id),
                    Kind::Qos(qos) => _ = ids.qos.insert(qos.name, qos.id),
                    Kind::Account(_) | Kind::User(_) => {}
                }
            }
            let Some(next) = page.next else { return Ok(Self { cluster: page.cluster, ..ids }) };
            skip = next;
        }
    }

    pub fn association(&self, cluster: &str, job: &Job) -> Option<u32> {
        let any_partition = AssociationKey::of_user(job.spec.account.as_ref()?, Person::of(job.uid));
        let key = AssociationKey { partition: job.spec.association_partition.clone(), ..any_partition };
        self.associations.get(&key).copied().filter(|_| cluster == self.cluster)
    }

    pub fn qos(&self, cluster: &str, job: &Job) -> Option<u32> {
        self.qos.get(job.spec.qos.as_ref()?).copied().filter(|_| cluster == self.cluster)
    }
}
