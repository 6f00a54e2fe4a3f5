//! The ids of associations and QOS. A record names them, and the associations as they are now have their numbers.

use std::collections::BTreeMap;

use api::{Client, JobView};
use model::{AssociationKey, Person};

use crate::Error;
use crate::associations::AccountingDb;

#[derive(Clone, Debug, Default)]
pub struct Ids {
    cluster: String,
    associations: BTreeMap<AssociationKey, u32>,
    qos: BTreeMap<String, u32>,
}

impl Ids {
    pub fn ask(client: &mut Client) -> Result<Self, Error> {
        let AccountingDb { associations, cluster, .. } = AccountingDb::read(client)?;
        Ok(Self {
            cluster,
            associations: associations
                .associations
                .into_iter()
                .map(|(key, association)| (key, association.id))
                .collect(),
            qos: associations.qos.into_values().map(|qos| (qos.name, qos.id)).collect(),
        })
    }

    pub fn association(&self, cluster: &str, job: &JobView) -> Option<u32> {
        let any_partition = AssociationKey::of_user(&job.spec.account, Person::of(job.uid));
        let key = AssociationKey { partition: job.spec.association_partition.clone(), ..any_partition };
        self.associations.get(&key).copied().filter(|_| cluster == self.cluster)
    }

    pub fn qos(&self, cluster: &str, job: &JobView) -> Option<u32> {
        self.qos.get(&job.spec.qos).copied().filter(|_| cluster == self.cluster)
    }
}
