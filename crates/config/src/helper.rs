//! The settings of the helper's snap. They are its own, so that nothing in the strict snap can loosen them.

use crate::yaml::{self, DocumentError, Entry};
use crate::{Error, Origin, schema, value};

pub const COMMON: &str = "/var/snap/stokehold-helper/common";
/// In that folder: the files under `/usr/local` that were not the snap's to replace, one to a line.
pub const FOREIGN: &str = "foreign";

pub(crate) const KEYS: [&str; 3] = ["allow-system-users", "min-uid", "log-level"];

#[derive(Debug, PartialEq, Eq)]
pub struct Settings {
    pub allow_system_users: bool,
    pub min_uid: u32,
    pub log_level: &'static str,
}

impl Settings {
    /// From the JSON of `snapctl get`.
    pub fn read(document: &[u8]) -> Result<Self, Error> {
        let malformed = |source| Error::Document { origin: Origin::Snap, source };
        let mut settings = Self { allow_system_users: false, min_uid: 1000, log_level: "info" };
        for (key, entry) in yaml::flatten(document).map_err(malformed)? {
            match entry {
                Entry::Empty => {}
                Entry::One(text) => settings.set(&key, &text)?,
                Entry::List(_) => return Err(malformed(DocumentError::List(key.into()))),
            }
        }
        Ok(settings)
    }

    fn set(&mut self, key: &str, text: &str) -> Result<(), Error> {
        let bad_value = |source| Error::Value { origin: Origin::Snap, key: key.into(), source, nearest: None };
        match key {
            "allow-system-users" => self.allow_system_users = value::flag(text).map_err(bad_value)?,
            "min-uid" => self.min_uid = schema::uid(text).map_err(bad_value)?.0,
            "log-level" => self.log_level = schema::log_level(text).map_err(bad_value)?,
            _ => {
                let nearest = KEYS.into_iter().min_by_key(|known| strsim::damerau_levenshtein(known, key));
                let nearest = nearest.unwrap_or_default().into();
                return Err(Error::UnknownKey { origin: Origin::Snap, key: key.into(), nearest });
            }
        }
        Ok(())
    }
}
