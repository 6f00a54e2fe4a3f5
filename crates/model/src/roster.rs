//! The account tree, users and QOS, with what each association inherits. The scheduler and `sacctmgr` both go through
//! here, so what one shows is what the other enforces.

use std::collections::{BTreeMap, BTreeSet};

use crate::roster_entry::Kind;
use crate::{
    Account, AdminLevel, Association, AssociationKey, Limit, LimitKind, NameList, Person, Qos, QosChoice, QosFlag,
    RosterEdit, RosterEntry, Uid, User,
};

pub const ROOT: &str = "root";
/// Where users with no association are enrolled.
pub const DEFAULT_ACCOUNT: &str = "default";
pub const NORMAL_QOS: &str = "normal";
/// The most levels of accounts beneath `root`.
pub const DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub qos: BTreeMap<String, Qos>,
    pub accounts: BTreeMap<String, Account>,
    pub users: BTreeMap<Person, User>,
    pub associations: BTreeMap<AssociationKey, Association>,
}

impl Person {
    pub fn of(uid: Uid) -> Self {
        Self { uid: Some(uid), name: None }
    }
}

impl AssociationKey {
    pub fn of_account(name: &str) -> Self {
        Self { account: name.to_owned(), user: None, partition: None }
    }

    pub fn of_user(account: &str, user: Person) -> Self {
        Self { account: account.to_owned(), user: Some(user), partition: None }
    }
}

impl Association {
    /// With one share, and all else inherited.
    pub fn new(key: AssociationKey, parent: Option<&str>) -> Self {
        Self { key, parent: parent.map(str::to_owned), shares: Some(1), ..Self::default() }
    }

    /// The account that it is directly beneath.
    pub fn above(&self) -> Option<&str> {
        if self.key.user.is_some() { Some(&self.key.account) } else { self.parent.as_deref() }
    }
}

impl Qos {
    pub fn has(&self, flag: QosFlag) -> bool {
        self.flags.contains(&flag)
    }
}

impl LimitKind {
    /// Whether it names a resource.
    pub fn has_tres(self) -> bool {
        self.name().contains("TRES")
    }

    /// An association that does not set such a limit has its parent's. The others hold for a whole branch together.
    pub fn is_inherited(self) -> bool {
        self.name().starts_with("Max")
    }

    pub fn is_for_associations(self) -> bool {
        self <= Self::MaxWall || self == Self::Budget
    }

    pub fn is_for_qos(self) -> bool {
        self != Self::Budget
    }
}

impl From<Kind> for RosterEntry {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl FromIterator<RosterEntry> for Roster {
    fn from_iter<T: IntoIterator<Item = RosterEntry>>(entries: T) -> Self {
        let mut roster = Self::default();
        entries.into_iter().filter_map(|entry| entry.kind).for_each(|kind| roster.put(kind));
        roster
    }
}

impl Roster {
    /// What a new cluster has. Old journals are replayed over it, so it never changes.
    pub fn first() -> Self {
        let account = |name: &str, description: &str| {
            let (description, organization) = (description.into(), name.into());
            Kind::Account(Account { name: name.into(), description, organization, coordinators: Vec::new() })
        };
        let (person, own) = (Person::of(Uid::ROOT), Some(NameList { names: vec![NORMAL_QOS.into()] }));
        let top = Association::new(AssociationKey::of_account(ROOT), None);
        let description = "Normal QOS default".into();
        let kinds = [
            Kind::Qos(Qos { name: NORMAL_QOS.into(), id: 1, description, ..Qos::default() }),
            account(ROOT, "default root account"),
            account(DEFAULT_ACCOUNT, DEFAULT_ACCOUNT),
            Kind::User(User {
                person: person.clone(),
                default_account: ROOT.into(),
                level: AdminLevel::Administrator,
                default_wckey: None,
            }),
            Kind::Association(Association { id: 1, qos: QosChoice { own, ..QosChoice::default() }, ..top }),
            Kind::Association(Association { id: 2, ..Association::new(AssociationKey::of_user(ROOT, person), None) }),
            Kind::Association(Association {
                id: 3,
                ..Association::new(AssociationKey::of_account(DEFAULT_ACCOUNT), Some(ROOT))
            }),
        ];
        kinds.into_iter().map(RosterEntry::from).collect()
    }

    /// What gives a user who has no association one in [`DEFAULT_ACCOUNT`].
    pub fn enrolment(&self, uid: Uid) -> RosterEdit {
        let person = Person::of(uid);
        let known = self.users.get(&person).cloned().unwrap_or_default();
        let association = Association::new(AssociationKey::of_user(DEFAULT_ACCOUNT, person.clone()), None);
        let user = User { person, default_account: DEFAULT_ACCOUNT.into(), ..known };
        RosterEdit { put: vec![Kind::User(user).into(), Kind::Association(association).into()], ..Default::default() }
    }

    pub fn put(&mut self, kind: Kind) {
        match kind {
            Kind::Qos(qos) => _ = self.qos.insert(qos.name.clone(), qos),
            Kind::Account(account) => _ = self.accounts.insert(account.name.clone(), account),
            Kind::User(user) => _ = self.users.insert(user.person.clone(), user),
            Kind::Association(association) => _ = self.associations.insert(association.key.clone(), association),
        }
    }

    pub fn apply(&mut self, edit: &RosterEdit) {
        for kind in edit.removed.iter().filter_map(|entry| entry.kind.as_ref()) {
            match kind {
                Kind::Qos(qos) => _ = self.qos.remove(&qos.name),
                Kind::Account(account) => _ = self.accounts.remove(&account.name),
                Kind::User(user) => _ = self.users.remove(&user.person),
                Kind::Association(association) => _ = self.associations.remove(&association.key),
            }
        }
        edit.put.iter().filter_map(|entry| entry.kind.clone()).for_each(|kind| self.put(kind));
    }

    pub fn entries(&self) -> impl Iterator<Item = RosterEntry> {
        let qos = self.qos.values().cloned().map(Kind::Qos);
        let accounts = self.accounts.values().cloned().map(Kind::Account);
        let users = self.users.values().cloned().map(Kind::User);
        let associations = self.associations.values().cloned().map(Kind::Association);
        qos.chain(accounts).chain(users).chain(associations).map(RosterEntry::from)
    }

    pub fn of_account(&self, name: &str) -> Option<&Association> {
        self.associations.get(&AssociationKey::of_account(name))
    }

    /// The user's associations in the account: the one for any partition, and then those for one.
    pub fn of_user(&self, account: &str, user: &Person) -> impl Iterator<Item = &Association> + use<'_> {
        let first = AssociationKey::of_user(account, user.clone());
        let from = self.associations.range(first.clone()..);
        from.take_while(move |(key, _)| key.account == first.account && key.user == first.user).map(|(_, each)| each)
    }

    /// The association and those above it, up to `root`'s.
    pub fn lineage(&self, key: &AssociationKey) -> impl Iterator<Item = &Association> + Clone + use<'_> {
        std::iter::successors(self.associations.get(key), |each| self.of_account(each.above()?)).take(DEPTH + 2)
    }

    /// Whether `account` is `ancestor`, or beneath it.
    pub fn is_within(&self, account: &str, ancestor: &str) -> bool {
        self.lineage(&AssociationKey::of_account(account)).any(|each| each.key.account == ancestor)
    }

    pub fn allowed_qos(&self, key: &AssociationKey) -> BTreeSet<&str> {
        let choices: Vec<&QosChoice> = self.lineage(key).map(|each| &each.qos).collect();
        choices.into_iter().rev().fold(BTreeSet::new(), |mut allowed, choice| {
            if let Some(own) = &choice.own {
                allowed = own.names.iter().map(String::as_str).collect();
            }
            allowed.extend(choice.added.iter().map(String::as_str));
            allowed.retain(|name| !choice.removed.iter().any(|removed| removed == name));
            allowed
        })
    }

    pub fn default_qos(&self, key: &AssociationKey) -> Option<&str> {
        self.lineage(key).find_map(|each| each.default_qos.as_deref())
    }

    pub fn priority(&self, key: &AssociationKey) -> Option<u32> {
        self.lineage(key).find_map(|each| each.priority)
    }

    /// Its own limits, and those that it inherits.
    pub fn limits(&self, key: &AssociationKey) -> Vec<&Limit> {
        let mut limits: Vec<&Limit> = Vec::new();
        for (level, each) in self.lineage(key).enumerate() {
            for limit in each.limits.iter().filter(|limit| level == 0 || limit.kind.is_inherited()) {
                if !limits.iter().any(|nearer| (nearer.kind, &nearer.tres) == (limit.kind, &limit.tres)) {
                    limits.push(limit);
                }
            }
        }
        limits
    }

    pub fn level(&self, uid: Uid) -> AdminLevel {
        self.users.get(&Person::of(uid)).map_or(AdminLevel::None, |user| user.level)
    }

    /// Whether the user coordinates the account, or one above it.
    pub fn coordinates(&self, uid: Uid, account: &str) -> bool {
        let mut accounts =
            self.lineage(&AssociationKey::of_account(account)).filter_map(|each| self.accounts.get(&each.key.account));
        accounts.any(|account| account.coordinators.contains(&Person::of(uid)))
    }
}
