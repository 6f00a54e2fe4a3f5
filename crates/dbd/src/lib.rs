//! The accounting daemon. It follows the controller's journal into tables, and answers questions from them.
//!
//! It decides nothing, and the controller never waits for it: after an outage it goes on from its cursor.

mod clusters;
mod page;
mod search;
mod session;

use std::convert::Infallible;
use std::path::PathBuf;

use store::accounts::{Accounts, SCHEMA};
use store::{Database, Location};
use wire::daemon::{Backoff, Membership, Standing};

#[derive(Clone, Debug)]
pub struct Options {
    /// Its folder, which holds its identity and `accounts.db`.
    pub state: PathBuf,
    /// HOST:PORT.
    pub controller: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Link(#[from] wire::daemon::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// For the one cluster whose identity is in `options.state`. Returns only if it cannot start.
pub async fn run(options: Options) -> Result<Infallible, Error> {
    let only = Membership { folder: options.state.clone(), controllers: options.controller.clone() };
    serve(options, vec![only.into()]).await
}

/// For several clusters, each with its own identity and controllers. Returns only if it cannot start.
pub async fn serve(options: Options, standings: Vec<Standing>) -> Result<Infallible, Error> {
    let path = options.state.join("accounts.db");
    let (database, mut backoff) = (Database::new(&SCHEMA, Location::File(path.clone()), &path)?, Backoff::default());
    let (lease, mut clusters) = (database.lead("").await, Vec::new());
    for standing in standings {
        let accounts = loop {
            match Accounts::under(&database, &lease).await {
                Err(full @ store::Error::Full) => backoff.pause("cannot open the accounts", full).await,
                opened => break opened?,
            }
        };
        clusters.push((standing, accounts));
    }
    clusters::follow_all(clusters).await
}
