//! The settings of the helper's snap. They are its own, so that nothing in the strict snap can loosen them.

use crate::yaml::{self, Entry, Fault};
use crate::{Error, Origin, schema, value};

pub const COMMON: &str = "/var/snap/stokehold-helper/common";
/// In that folder: the files under `/usr/local` that were not the snap's to replace, one to a line.
pub const FOREIGN: &str = "foreign";

const KEYS: [&str; 3] = ["allow-system-users", "min-uid", "log-level"];

#[derive(Debug, PartialEq, Eq)]
pub struct Settings {
    pub allow_system_users: bool,
    pub min_uid: u32,
    pub log_level: &'static str,
}

impl Settings {
    /// From the JSON of `snapctl get`.
    pub fn read(document: &[u8]) -> Result<Self, Error> {
        let origin = Origin::Snap;
        let mut settings = Self { allow_system_users: false, min_uid: 1000, log_level: "info" };
        for (key, entry) in yaml::flatten(document).map_err(|fault| Error::Document { origin: Origin::Snap, fault })? {
            let text = match entry {
                Entry::Empty => continue,
                Entry::One(text) => text,
                Entry::List(_) => return Err(Error::Document { origin, fault: Fault::List(key.into()) }),
            };
            let stored = match key.as_str() {
                "allow-system-users" => value::flag(&text).map(|flag| settings.allow_system_users = flag),
                "min-uid" => schema::uid(&text).map(|uid| settings.min_uid = uid.0),
                "log-level" => schema::log_level(&text).map(|level| settings.log_level = level),
                _ => {
                    let nearest = KEYS.into_iter().min_by_key(|known| strsim::damerau_levenshtein(known, &key));
                    return Err(Error::UnknownKey {
                        origin,
                        key: key.into(),
                        nearest: nearest.unwrap_or_default().into(),
                    });
                }
            };
            stored.map_err(|source| Error::Value { origin: Origin::Snap, key: key.into(), source, nearest: None })?;
        }
        Ok(settings)
    }
}
