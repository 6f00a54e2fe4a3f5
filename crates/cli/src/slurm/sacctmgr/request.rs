//! The words after a verb: the entity, the conditions that select some of its kind, and the settings for them.

use model::grammar::is_same_label;
use model::{Account, AdminLevel, Association, Person, Qos, User};

use super::error::SacctmgrError;
use super::limits::{self, Spelling};
use super::quoted;
use crate::associations::{self, AccountingDb};
use crate::slurm::keywords::{self, Keyword, abbreviates};
use crate::slurm::report;
use crate::{Error, repeats};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Configuration,
    Coordinator,
    Federation,
    Problem,
    Qos,
    RunawayJobs,
    Tres,
    User,
}

const ENTITIES: &[Keyword<Result<Entity, &str>>] = &[
    Keyword::new("accounts", 2, Ok(Entity::Account)),
    Keyword::new("accts", 4, Ok(Entity::Account)),
    Keyword::new("associations", 2, Ok(Entity::Association)),
    Keyword::new("assocs", 6, Ok(Entity::Association)),
    Keyword::new("clusters", 2, Ok(Entity::Cluster)),
    Keyword::new("coordinators", 3, Ok(Entity::Coordinator)),
    Keyword::new("configuration", 2, Ok(Entity::Configuration)),
    Keyword::new("problems", 1, Ok(Entity::Problem)),
    Keyword::new("qos", 1, Ok(Entity::Qos)),
    Keyword::new("tres", 3, Ok(Entity::Tres)),
    Keyword::new("users", 1, Ok(Entity::User)),
    Keyword::new("events", 1, Err("they can only be shown")),
    Keyword::new("federations", 1, Ok(Entity::Federation)),
    Keyword::new("jobs", 1, Err("the record of a job that has ended cannot be changed; `sacct` shows it")),
    Keyword::new("reservations", 5, Err("they can only be shown here; `scontrol` changes them")),
    Keyword::new("runawayjobs", 2, Ok(Entity::RunawayJobs)),
    Keyword::new("stats", 1, Err("use `sdiag`")),
    Keyword::new("transactions", 3, Err("they can only be shown")),
    Keyword::new("wckeys", 1, Err("a job may name any, so there is no list")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Add,
    Modify,
    Delete,
    Show,
}

impl Purpose {
    pub fn no_entity(self) -> Error {
        let (verb, entities) = match self {
            Self::Add => ("add", r#""Account", "Cluster", "Coordinator", "QOS", "Resource", or "User""#),
            Self::Modify => ("modify", r#""Account", "Cluster", "QOS", "Resource", or "User""#),
            Self::Delete => ("delete", r#""Account", "Coordinator", "QOS", "Resource", or "User""#),
            Self::Show => (
                "list",
                r#""Account", "Association", "Cluster", "Configuration", "Problem", "QOS", "Resource", "TRES", or "User""#,
            ),
        };
        Error::from(SacctmgrError::NoEntity { verb, entities })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// Of the entity itself. It becomes the key that says which that is.
    Name,
    Account,
    User,
    Cluster,
    Partition,
    Parent,
    Id,
    Type,
    Rpc,
    Description,
    Organization,
    Coordinator,
    AdminLevel,
    DefaultAccount,
    DefaultQos,
    DefaultWckey,
    NewName,
    Qos,
    Fairshare,
    Priority,
    RawUsage,
    Flags,
    GraceTime,
    Preempt,
    PreemptMode,
    ExemptTime,
    UsageFactor,
    Format,
    File,
    Limit(&'static Spelling),
    /// One of Slurm's that is not kept.
    Idle(&'static str),
}

#[rustfmt::skip]
const KEYS: &[Keyword<Key>] = &[
    Keyword::key("Names", 1, "The entity's own, which may also be given with no key", Key::Name),
    Keyword::key("Accounts", 1, "The accounts of a user, an association or a coordinator", Key::Account),
    Keyword::key("Accts", 4, "As Accounts", Key::Account),
    Keyword::key("Users", 1, "By name or uid. Empty selects the accounts' own associations", Key::User),
    Keyword::key("Clusters", 1, "Each cluster keeps its own accounts, so any other selects nothing", Key::Cluster),
    Keyword::key("Partitions", 4, "Of a user's association that is for one partition alone", Key::Partition),
    Keyword::key("Parents", 1, "The account above an account", Key::Parent),
    Keyword::key("IDs", 1, "Of associations, QOS or TRES", Key::Id),
    Keyword::key("Types", 2, "Of TRES", Key::Type),
    Keyword::key("RPC", 3, "Of clusters", Key::Rpc),
    Keyword::key("Descriptions", 1, "Of an account or QOS", Key::Description),
    Keyword::key("Organizations", 1, "Of an account", Key::Organization),
    Keyword::key("Coordinator", 2, "In a dump: the accounts that a user coordinates", Key::Coordinator),
    Keyword::key("AdminLevel", 2, "None, Operator or Administrator", Key::AdminLevel),
    Keyword::key("DefaultAccount", 8, "For a user's jobs that name none", Key::DefaultAccount),
    Keyword::key("DefaultQOS", 8, "For an association's jobs that name none", Key::DefaultQos),
    Keyword::key("DefQOS", 4, "As DefaultQOS", Key::DefaultQos),
    Keyword::key("DefaultWCKey", 8, "For a user's jobs that name none", Key::DefaultWckey),
    Keyword::key("NewName", 2, "Moves a user's entries to another user", Key::NewName),
    Keyword::key("QOSLevel", 1, "The QOS that an association may use: =, += or -=. Empty inherits them", Key::Qos),
    Keyword::key("Fairshare", 1, "An association's shares among its siblings, or `parent`", Key::Fairshare),
    Keyword::key("Shares", 1, "As Fairshare", Key::Fairshare),
    Keyword::key("Priority", 3, "Of an association or QOS", Key::Priority),
    Keyword::key("RawUsage", 3, "0 forgets the usage of an association, with all beneath it, or of a QOS", Key::RawUsage),
    Keyword::key("Flags", 2, "Of a QOS: =, += or -=", Key::Flags),
    Keyword::key("GraceTime", 3, "Seconds that a QOS's jobs get when they are preempted", Key::GraceTime),
    Keyword::key("Preempt", 3, "The QOS whose jobs a QOS may preempt: =, += or -=", Key::Preempt),
    Keyword::key("PreemptMode", 8, "For a QOS's own jobs: requeue, cancel, off or cluster", Key::PreemptMode),
    Keyword::key("PreemptExemptTime", 8, "How long a QOS's jobs run before they may be preempted", Key::ExemptTime),
    Keyword::key("UsageFactor", 6, "What a QOS's usage is multiplied by", Key::UsageFactor),
    Keyword::key("Format", 2, "The fields to show, each with an optional %WIDTH", Key::Format),
    Keyword::key("File", 2, "For dump and load", Key::File),
];

#[rustfmt::skip]
pub const IDLE: &[&str] = &[
    "Classification", "Comment", "Features", "LimitFactor", "MaxTRESRunMins", "MaxTRESRunMinsPA",
    "MaxTRESRunMinsPerAccount", "MaxTRESRunMinsPU", "MaxTRESRunMinsPerUser", "MinPrioThreshold", "UsageThreshold", "WCKeys",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    WithAssociations,
    WithCoordinators,
    WithDeleted,
    WithFederation,
    WithRawQos,
    WithSubAccounts,
    WithoutLimits,
    WithoutParent,
    WithoutInherited,
    OnlyDefaults,
    Tree,
}

#[rustfmt::skip]
const SWITCHES: &[Keyword<Switch>] = &[
    Keyword::key("WithAssociations", 5, "Show a line for each association of an account or user", Switch::WithAssociations),
    Keyword::key("WithCoordinators", 5, "Show who coordinates what", Switch::WithCoordinators),
    Keyword::key("WithDeleted", 5, "Warns that it has no effect: what is deleted is not kept", Switch::WithDeleted),
    Keyword::key("WithFederation", 5, "Show that a cluster is in no federation", Switch::WithFederation),
    Keyword::key("WithRawQOSLevel", 5, "Show the QOS as they were set, with + and -", Switch::WithRawQos),
    Keyword::key("WithSubAccounts", 5, "Select what is beneath the accounts too", Switch::WithSubAccounts),
    Keyword::key("WOLimits", 3, "Leave the limits out of the default format", Switch::WithoutLimits),
    Keyword::key("WOPInfo", 4, "Show nothing of the parent, and nothing inherited", Switch::WithoutParent),
    Keyword::key("WOPLimits", 4, "Show nothing inherited", Switch::WithoutInherited),
    Keyword::key("OnlyDefaults", 5, "Select the associations in users' default accounts", Switch::OnlyDefaults),
    Keyword::key("Tree", 4, "Indent associations by their depth", Switch::Tree),
];

pub fn list() -> Vec<(String, String)> {
    let idle = (IDLE.join(", "), "Each warns that it has no effect, and is not kept".to_owned());
    keywords::entries(KEYS).into_iter().chain(keywords::entries(SWITCHES)).chain([idle]).collect()
}

#[derive(Clone, Debug)]
pub struct Term {
    pub key: Key,
    /// The `+` or `-` of `+=` or `-=`.
    pub sign: Option<char>,
    /// Without the quotes that were around it.
    pub value: String,
    pub word: String,
}

impl Term {
    /// `None` for a key that is not known. A word with no `=` is a name.
    pub fn parse(word: &str) -> Option<Self> {
        let (name, value) = word.split_once('=').unwrap_or(("Name", word));
        let sign = name.chars().next_back().filter(|last| matches!(last, '+' | '-'));
        let name = name[..name.len() - usize::from(sign.is_some())].trim();
        let key = keywords::find(KEYS, &name.into()).map(|keyword| keyword.meaning);
        let idle = || IDLE.iter().copied().find(|idle| abbreviates(&name.into(), idle, 4)).map(Key::Idle);
        let key = key.or_else(|| limits::named(name).map(Key::Limit)).or_else(idle)?;
        Some(Self { key, sign, value: unquoted(value.trim()).into(), word: word.into() })
    }

    /// Of a list. An empty value is one empty item.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(report::bare)
    }

    pub fn unknown(&self) -> Error {
        unknown_setting(&self.word)
    }
}

/// Adds a setting to those before it. A list that is given twice holds both parts, and no other setting may be
/// contradicted.
pub fn add_setting(settings: &mut Vec<Term>, term: Term) -> Result<(), Error> {
    let is_list = match term.key {
        Key::Qos | Key::Flags | Key::Preempt | Key::Coordinator => true,
        Key::Limit(spelling) => spelling.tres.is_none() && spelling.kind.has_tres(),
        _ => false,
    };
    let has_signs = |term: &Term| term.value.starts_with(['+', '-']);
    match settings.iter_mut().rfind(|earlier| earlier.key == term.key) {
        None => settings.push(term),
        Some(earlier) if earlier.value.is_empty() || limits::clears(&earlier.value) => settings.push(term),
        Some(earlier) if earlier.sign == term.sign && earlier.value == term.value => {}
        Some(earlier)
            if is_list
                && earlier.sign == term.sign
                && has_signs(earlier) == has_signs(&term)
                && !limits::clears(&term.value) =>
        {
            earlier.value = format!("{},{}", earlier.value, term.value);
        }
        Some(_) if is_list && (term.sign.is_some() || has_signs(&term)) && !limits::clears(&term.value) => {
            settings.push(term);
        }
        Some(earlier) => {
            let earlier = quoted(&earlier.word);
            let later = quoted(&term.word);
            return Err(SacctmgrError::Overrides { later, earlier }.into());
        }
    }
    Ok(())
}

pub fn unquoted(text: &str) -> &str {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    within('\'').or_else(|| within('"')).unwrap_or(text)
}

fn unknown_setting(word: &str) -> Error {
    Error::from(SacctmgrError::UnknownSetting { word: quoted(word) })
}

fn unknown_condition(word: &str) -> Error {
    Error::from(SacctmgrError::UnknownCondition { word: quoted(word) })
}

#[derive(Debug)]
pub struct Request {
    pub entity: Entity,
    /// For `add`, these say what to add.
    pub conditions: Vec<Term>,
    pub settings: Vec<Term>,
    pub switches: Vec<Switch>,
    pub format: Option<String>,
}

impl Request {
    pub fn parse(purpose: Purpose, words: &[String]) -> Result<Self, Error> {
        let [entity, words @ ..] = words else { return Err(purpose.no_entity()) };
        let found = keywords::find(ENTITIES, &entity.as_str().into()).ok_or_else(|| purpose.no_entity())?;
        let entity = found.meaning.map_err(|why| SacctmgrError::EntityNotSupported { entity: found.name, why })?;
        let mut request =
            Self { entity, conditions: Vec::new(), settings: Vec::new(), switches: Vec::new(), format: None };
        let mut is_setting = false;
        for word in words {
            let switch = keywords::find(SWITCHES, &word.as_str().into()).map(|keyword| keyword.meaning);
            // An account may well be called `tree`.
            let applies = |switch: &Switch| {
                purpose == Purpose::Show
                    && (*switch != Switch::Tree || matches!(entity, Entity::Association | Entity::Federation))
            };
            if word.eq_ignore_ascii_case("where") || word.eq_ignore_ascii_case("set") {
                is_setting = word.eq_ignore_ascii_case("set");
            } else if let Some(switch) = switch.filter(applies) {
                request.switches.push(switch);
            } else {
                request.take(purpose, is_setting, word)?;
            }
        }
        Ok(request)
    }

    fn take(&mut self, purpose: Purpose, is_setting: bool, word: &str) -> Result<(), Error> {
        let unknown = if is_setting || purpose == Purpose::Add { unknown_setting } else { unknown_condition };
        let mut term = Term::parse(word).ok_or_else(|| unknown(word))?;
        let (own, others) = self.entity.conditions();
        if term.key == Key::Name {
            term.key = own;
        }
        let selects = term.sign.is_none() && (term.key == own || others.contains(&term.key));
        let places = term.key == own || matches!(term.key, Key::Cluster | Key::Account | Key::Partition);
        match purpose {
            Purpose::Show if term.key == Key::Format => {
                self.format = Some(self.format.take().map_or(term.value.clone(), |format| format + "," + &term.value));
            }
            Purpose::Add if selects && places && (self.entity, term.key) != (Entity::Account, Key::Partition) => {
                self.conditions.push(term);
            }
            Purpose::Add => add_setting(&mut self.settings, term)?,
            Purpose::Modify if is_setting => add_setting(&mut self.settings, term)?,
            _ if selects && !is_setting => self.conditions.push(term),
            _ => return Err(unknown(word)),
        }
        Ok(())
    }

    pub fn has(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }

    pub fn names(&self, key: Key) -> bool {
        self.conditions.iter().any(|term| term.key == key)
    }

    /// The items of the conditions with this key, as they were given.
    pub fn items(&self, key: Key) -> impl Iterator<Item = &str> {
        self.conditions.iter().filter(move |term| term.key == key).flat_map(Term::items)
    }

    /// The last value that is set for this key.
    pub fn setting(&self, key: Key) -> Option<&str> {
        self.settings.iter().rfind(|term| term.key == key).map(|term| term.value.as_str())
    }

    fn admits(&self, key: Key, test: impl FnMut(&str) -> bool) -> bool {
        !self.names(key) || self.items(key).any(test)
    }

    pub fn allows(&self, key: Key, value: &str) -> bool {
        self.admits(key, |item| is_same_label(item, value))
    }

    /// A description may have commas, which quotes keep.
    fn allows_text(&self, key: Key, text: &model::Text) -> bool {
        let text = text.to_string();
        let is_meant = |term: &Term| {
            let written = term.word.split_once('=').map_or("", |(_, value)| value.trim());
            let names = repeats::names(&written.into());
            is_same_label(&term.value, &text) || names.iter().any(|name| is_same_label(name.to_string().trim(), &text))
        };
        !self.names(key) || self.conditions.iter().filter(|term| term.key == key).any(is_meant)
    }

    fn allows_person(&self, person: Option<&Person>) -> bool {
        let is_uid = |item: &str| person.and_then(|person| person.uid).is_some_and(|uid| item.parse() == Ok(uid.0));
        self.admits(Key::User, is_uid) || self.allows(Key::User, &person.map(associations::name).unwrap_or_default())
    }

    /// Whether some condition is about associations, and not only about the entity itself.
    pub fn narrows(&self) -> bool {
        let keys = [Key::Account, Key::User, Key::Partition, Key::Parent, Key::Qos, Key::DefaultQos, Key::Id];
        keys.into_iter().any(|key| key != self.entity.conditions().0 && self.names(key))
    }

    pub fn selects_account(&self, db: &AccountingDb, account: &Account) -> bool {
        self.allows_account(db, &account.name)
            && self.allows_text(Key::Description, &account.description)
            && self.allows_text(Key::Organization, &account.organization)
    }

    fn allows_account(&self, db: &AccountingDb, name: &str) -> bool {
        let is_above = |item: &str| db.associations.is_within(name, &item.to_lowercase());
        self.allows(Key::Cluster, &db.cluster)
            && (self.allows(Key::Account, name)
                || (self.has(Switch::WithSubAccounts) && self.admits(Key::Account, is_above)))
    }

    pub fn selects_user(&self, db: &AccountingDb, user: &User) -> bool {
        self.allows(Key::Cluster, &db.cluster)
            && self.allows_person(Some(&user.person))
            && self.allows(Key::DefaultAccount, &user.default_account)
            && self.allows_text(Key::DefaultWckey, &user.default_wckey.clone().unwrap_or_default())
            && self.admits(Key::AdminLevel, |item| level(item) == Some(user.level))
    }

    pub fn selects_association(&self, db: &AccountingDb, association: &Association) -> bool {
        let key = &association.key;
        let associations = &db.associations;
        let home = || Some(&associations.users.get(key.user.as_ref()?)?.default_account);
        self.allows_account(db, &key.account)
            && self.allows_person(key.user.as_ref())
            && self.allows(Key::Partition, key.partition.as_deref().unwrap_or_default())
            && self.allows(Key::Parent, association.parent.as_deref().unwrap_or_default())
            && self.admits(Key::Id, |item| item.parse() == Ok(association.id))
            && self.admits(Key::Qos, |item| associations.allowed_qos(key).contains(item.to_lowercase().as_str()))
            && self.admits(Key::DefaultQos, |item| is_same_label(item, associations.default_qos(key).unwrap_or("")))
            && (!self.has(Switch::OnlyDefaults) || home() == Some(&key.account))
    }

    pub fn selects_qos(&self, db: &AccountingDb, qos: &Qos) -> bool {
        self.allows(Key::Cluster, &db.cluster)
            && self.allows(Key::Qos, &qos.name)
            && self.admits(Key::Id, |item| item.parse() == Ok(qos.id))
            && self.allows_text(Key::Description, &qos.description)
            && self.allows(Key::PreemptMode, qos.preempt_mode.name())
    }
}

impl Entity {
    /// The key that its own names have, and the others that it may be selected by.
    fn conditions(self) -> (Key, &'static [Key]) {
        use Key::*;
        match self {
            Self::Account => {
                (Account, &[Cluster, Description, Organization, User, Partition, Parent, Qos, DefaultQos, Id])
            }
            Self::Association => (Id, &[Cluster, Account, User, Partition, Parent, Qos, DefaultQos]),
            Self::User => {
                (User, &[Cluster, Account, Partition, AdminLevel, DefaultAccount, DefaultWckey, Qos, DefaultQos, Id])
            }
            Self::Qos => (Qos, &[Cluster, Id, Description, PreemptMode]),
            Self::Coordinator => (User, &[Account]),
            Self::Problem => (Cluster, &[Account, User]),
            Self::Tres => (Name, &[Type, Id]),
            Self::Cluster => (Cluster, &[Rpc]),
            Self::Federation => (Name, &[Cluster]),
            Self::Configuration | Self::RunawayJobs => (Cluster, &[]),
        }
    }
}

pub fn level(word: &str) -> Option<AdminLevel> {
    let levels =
        AdminLevel::ALL.iter().map(|level| (level.name(), *level)).chain([("SuperUser", AdminLevel::Administrator)]);
    levels.into_iter().find(|(name, _)| abbreviates(&word.into(), name, 1)).map(|(_, level)| level)
}
