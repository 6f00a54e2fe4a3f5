//! What dbd is started with.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// Its folder, which holds `accounts.db`.
    pub state: PathBuf,
    /// What a standby says that it waits for.
    pub name: String,
    pub database: model::database::Database,
    /// How long a job is kept after its end. For ever, if absent.
    pub purge_after: Option<Duration>,
    /// A uid is the same person in every cluster, and an administrator of one is trusted in all.
    pub shared_users: bool,
    /// Of prices and bills, such as `USD`.
    pub currency: String,
    /// CAs to trust when prices are fetched, as well as the system's.
    pub prices_ca: Option<PathBuf>,
}
