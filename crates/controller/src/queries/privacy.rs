//! `controller.private-data`: what one caller is shown of the accounts, the users, their usage and the reservations.

use api::{AccountsQuery, HistoryKind};
use model::{AssociationEntry, AssociationKey, Caller, Person, PrivateData, Refusal, RefusalKind, Reservation, Tally};
use scheduler::State;

pub struct Sight<'a> {
    state: &'a State,
    caller: &'a Caller,
    /// What is kept from this caller.
    hidden: &'a [PrivateData],
    /// Those in which it has an association.
    accounts: Vec<&'a str>,
    /// A change of the associations is worked out from all of them.
    coordinates: bool,
}

impl<'a> Sight<'a> {
    pub fn of(state: &'a State, caller: &'a Caller) -> Self {
        let hidden = &state.policy().private_data;
        if hidden.is_empty() || state.is_operator(caller.uid) {
            return Self { state, caller, hidden: &[], accounts: Vec::new(), coordinates: false };
        }
        let all = state.associations();
        let person = Person::of(caller.uid);
        let own = all.associations.keys().filter(|key| key.user.as_ref() == Some(&person));
        let coordinates = all.accounts.values().any(|account| account.coordinators.contains(&person));
        Self { state, caller, hidden, accounts: own.map(|key| key.account.as_str()).collect(), coordinates }
    }

    fn hides(&self, data: PrivateData) -> bool {
        self.hidden.contains(&data)
    }

    fn is_caller(&self, person: &Person) -> bool {
        person.uid == Some(self.caller.uid)
    }

    /// Its own, and those above them.
    fn is_own_account(&self, name: &str) -> bool {
        name == "root" || self.accounts.iter().any(|own| self.state.associations().is_within(own, name))
    }

    fn is_own(&self, key: &AssociationKey) -> bool {
        key.user.as_ref().map_or_else(|| self.is_own_account(&key.account), |user| self.is_caller(user))
    }

    fn shows_association(&self, key: &AssociationKey) -> bool {
        let is_hidden_user = self.hides(PrivateData::Users) && key.user.as_ref().is_some_and(|it| !self.is_caller(it));
        let is_hidden_account = self.hides(PrivateData::Accounts) && !self.is_own_account(&key.account);
        self.coordinates || !(is_hidden_user || is_hidden_account)
    }

    pub fn shows_entry(&self, entry: &AssociationEntry) -> bool {
        match entry {
            _ if self.coordinates => true,
            AssociationEntry::Account(account) => {
                !self.hides(PrivateData::Accounts) || self.is_own_account(&account.name)
            }
            AssociationEntry::User(user) => !self.hides(PrivateData::Users) || self.is_caller(&user.person),
            AssociationEntry::Association(association) => self.shows_association(&association.key),
            AssociationEntry::Qos(_) | AssociationEntry::License(_) => true,
        }
    }

    pub fn shows_usage(&self, key: &AssociationKey) -> bool {
        let is_theirs = || self.is_own(key) || self.state.associations().coordinates(self.caller.uid, &key.account);
        self.shows_association(key) && (!self.hides(PrivateData::Usage) || is_theirs())
    }

    /// The test for tallies, which know an association by its id.
    pub fn tallies(&self) -> impl Fn(&Tally) -> bool {
        let all = self.state.associations().associations.values().filter(|_| !self.hidden.is_empty());
        let unseen: std::collections::BTreeSet<u32> =
            all.filter(|it| !self.shows_usage(&it.key)).map(|it| it.id).collect();
        let hides_others = self.hides(PrivateData::Usage) || self.hides(PrivateData::Users);
        move |tally| {
            tally.association.is_none_or(|id| !unseen.contains(&id))
                && !(hides_others && tally.user.is_some_and(|uid| uid != self.caller.uid))
        }
    }

    /// Those that it could use.
    pub fn shows_reservation(&self, reservation: &Reservation) -> bool {
        let Caller { uid, gid, groups } = self.caller;
        let is_in_groups = reservation.groups.iter().any(|group| group == gid || groups.contains(group));
        let is_for = |account| scheduler::reservation_is_for(self.state, reservation, *uid, account, is_in_groups);
        !self.hides(PrivateData::Reservations) || self.accounts.iter().copied().chain([""]).any(is_for)
    }

    pub fn check_query(&self, query: &AccountsQuery) -> Result<(), Refusal> {
        let data = query.history.map(|kind| match kind {
            HistoryKind::NodeEvents => PrivateData::Events,
            HistoryKind::Reservations => PrivateData::Reservations,
        });
        match data.filter(|data| self.hides(*data)) {
            Some(data) => Err(RefusalKind::AccessDenied.because(format!("the cluster keeps its {data} private"))),
            None => Ok(()),
        }
    }
}
