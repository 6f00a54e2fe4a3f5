//! The account tree, users and QOS, with what each association inherits. The scheduler and `sacctmgr` both go through
//! here, so what one shows is what the other enforces.

mod remote_license;

use std::collections::{BTreeMap, BTreeSet};

pub use self::remote_license::RemoteLicense;
use crate::{AdminLevel, LimitKind, PreemptMode, QosFlag, Text, Uid};

/// A user. Daemons know users by number, so `name` is set only for one whom the administrator's host did not know, as
/// in a dump from another site. Such an entry applies to nobody until `sacctmgr` can give it its uid.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Person {
    pub uid: Option<Uid>,
    pub name: Option<String>,
}

/// An amount of a trackable resource: `cpu`, `mem` (megabytes), `node`, `billing`, `gres/gpu`, `gres/gpu:a100` or
/// `license/matlab`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TresCount {
    pub name: String,
    pub count: u64,
}

/// What is not listed is not limited. `LimitKind` says what the value counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limit {
    pub kind: LimitKind,
    /// For the kinds that limit a resource, and no other.
    pub tres: Option<String>,
    pub value: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub description: Text,
    pub organization: Text,
    /// They may change the associations of its users and sub-accounts, and act on its jobs.
    pub coordinators: Vec<Person>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub person: Person,
    /// One in which the user has an association, if there is any.
    pub default_account: String,
    pub level: AdminLevel,
    pub default_wckey: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AssociationKey {
    pub account: String,
    /// Absent for the account's own.
    pub user: Option<Person>,
    /// A user's association may be for one partition alone.
    pub partition: Option<String>,
}

/// A place in the tree. Every account has one of its own, and `root`'s is the cluster's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Association {
    pub key: AssociationKey,
    /// Of an account other than `root`.
    pub parent: Option<String>,
    /// Given by the scheduler when it is first put, whatever the edit says.
    pub id: u32,
    /// Absent for `fairshare=parent`.
    pub shares: Option<u32>,
    /// These two, and the limits whose kind `is_inherited`, come from above where they are absent.
    pub priority: Option<u32>,
    pub default_qos: Option<String>,
    pub qos: QosChoice,
    pub limits: Vec<Limit>,
}

/// The QOS that an association may use: its own list or else what it inherits, with `added` and without `removed`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QosChoice {
    pub own: Option<NameList>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameList {
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Qos {
    pub name: String,
    /// As for an association.
    pub id: u32,
    pub description: Text,
    pub priority: u32,
    /// What its jobs' usage is multiplied by, in millionths. Absent for 1.
    pub usage_factor: Option<u64>,
    pub flags: Vec<QosFlag>,
    /// The QOS whose jobs it may preempt.
    pub preempt: Vec<String>,
    /// What becomes of its own jobs when they are preempted, and after how long.
    pub preempt_mode: PreemptMode,
    pub grace_seconds: u32,
    pub limits: Vec<Limit>,
    /// Its jobs are not preempted before they have run this long.
    pub exempt_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AssociationEntry {
    Account(Account),
    User(User),
    Association(Association),
    Qos(Qos),
    License(RemoteLicense),
}

/// Changes that take effect together or not at all, removals first. What they leave must be whole: nothing
/// in it may name what is not there, and no unfinished job may lose its association or QOS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AssociationEdit {
    /// Only their keys count.
    pub removed: Vec<AssociationEntry>,
    /// Each takes the place of the entry with its key, if there is one.
    pub put: Vec<AssociationEntry>,
    /// `RawUsage=0`, for these associations with all beneath them, and these QOS. Only their keys count.
    pub reset: Vec<AssociationEntry>,
}

pub const ROOT: &str = "root";
/// Where users with no association are enrolled.
pub const DEFAULT_ACCOUNT: &str = "default";
pub const NORMAL_QOS: &str = "normal";
/// The most levels of accounts beneath `root`.
pub const DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Associations {
    pub qos: BTreeMap<String, Qos>,
    pub accounts: BTreeMap<String, Account>,
    pub users: BTreeMap<Person, User>,
    pub associations: BTreeMap<AssociationKey, Association>,
    /// By their full names.
    pub licenses: BTreeMap<String, RemoteLicense>,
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
        self <= Self::MaxWall || matches!(self, Self::Budget | Self::GrpJobsAccrue | Self::MaxJobsAccrue)
    }

    /// Such a limit keeps no job from starting.
    pub fn is_on_accrual(self) -> bool {
        matches!(self, Self::GrpJobsAccrue | Self::MaxJobsAccrue | Self::MaxJobsAccruePerAccount)
    }

    pub fn is_for_qos(self) -> bool {
        self != Self::Budget
    }
}

impl FromIterator<AssociationEntry> for Associations {
    fn from_iter<T: IntoIterator<Item = AssociationEntry>>(entries: T) -> Self {
        let mut all = Self::default();
        for entry in entries {
            all.put(entry);
        }
        all
    }
}

impl Associations {
    /// What a new cluster has. Old journals are replayed over it, so it never changes.
    pub fn first() -> Self {
        let account = |name: &str, description: &str| {
            let description = description.into();
            let organization = name.into();
            AssociationEntry::Account(Account {
                name: name.into(),
                description,
                organization,
                coordinators: Vec::new(),
            })
        };
        let person = Person::of(Uid::ROOT);
        let own = Some(NameList { names: vec![NORMAL_QOS.into()] });
        let top = Association::new(AssociationKey::of_account(ROOT), None);
        let description = "Normal QOS default".into();
        let entries = [
            AssociationEntry::Qos(Qos { name: NORMAL_QOS.into(), id: 1, description, ..Qos::default() }),
            account(ROOT, "default root account"),
            account(DEFAULT_ACCOUNT, DEFAULT_ACCOUNT),
            AssociationEntry::User(User {
                person: person.clone(),
                default_account: ROOT.into(),
                level: AdminLevel::Administrator,
                default_wckey: None,
            }),
            AssociationEntry::Association(Association { id: 1, qos: QosChoice { own, ..QosChoice::default() }, ..top }),
            AssociationEntry::Association(Association {
                id: 2,
                ..Association::new(AssociationKey::of_user(ROOT, person), None)
            }),
            AssociationEntry::Association(Association {
                id: 3,
                ..Association::new(AssociationKey::of_account(DEFAULT_ACCOUNT), Some(ROOT))
            }),
        ];
        entries.into_iter().collect()
    }

    /// What gives a user who has no association one in [`DEFAULT_ACCOUNT`].
    pub fn enrolment(&self, uid: Uid) -> AssociationEdit {
        let person = Person::of(uid);
        let known = self.users.get(&person).cloned().unwrap_or_default();
        let association = Association::new(AssociationKey::of_user(DEFAULT_ACCOUNT, person.clone()), None);
        let user = User { person, default_account: DEFAULT_ACCOUNT.into(), ..known };
        AssociationEdit {
            put: vec![AssociationEntry::User(user), AssociationEntry::Association(association)],
            ..Default::default()
        }
    }

    pub fn put(&mut self, entry: AssociationEntry) {
        match entry {
            AssociationEntry::Qos(qos) => _ = self.qos.insert(qos.name.clone(), qos),
            AssociationEntry::License(license) => _ = self.licenses.insert(license.full_name(), license),
            AssociationEntry::Account(account) => _ = self.accounts.insert(account.name.clone(), account),
            AssociationEntry::User(user) => _ = self.users.insert(user.person.clone(), user),
            AssociationEntry::Association(association) => {
                _ = self.associations.insert(association.key.clone(), association)
            }
        }
    }

    pub fn apply(&mut self, edit: &AssociationEdit) {
        for entry in &edit.removed {
            match entry {
                AssociationEntry::Qos(qos) => _ = self.qos.remove(&qos.name),
                AssociationEntry::License(license) => _ = self.licenses.remove(&license.full_name()),
                AssociationEntry::Account(account) => _ = self.accounts.remove(&account.name),
                AssociationEntry::User(user) => _ = self.users.remove(&user.person),
                AssociationEntry::Association(association) => _ = self.associations.remove(&association.key),
            }
        }
        for entry in &edit.put {
            self.put(entry.clone());
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = AssociationEntry> {
        let qos = self.qos.values().cloned().map(AssociationEntry::Qos);
        let accounts = self.accounts.values().cloned().map(AssociationEntry::Account);
        let users = self.users.values().cloned().map(AssociationEntry::User);
        let associations = self.associations.values().cloned().map(AssociationEntry::Association);
        let licenses = self.licenses.values().cloned().map(AssociationEntry::License);
        qos.chain(accounts).chain(users).chain(associations).chain(licenses)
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
