//! The accounting daemon. It follows the controller's journal into tables, and answers questions from them.
//!
//! It decides nothing, and the controller never waits for it: after an outage it goes on from its cursor.

mod page;
mod search;
mod session;

use std::convert::Infallible;
use std::path::PathBuf;

use model::Nothing;
use store::accounts::Accounts;
use wire::daemon::{Backoff, Identity, dial_controller};
use wire::hello::Service;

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

/// Returns only if it cannot start.
pub async fn run(options: Options) -> Result<Infallible, Error> {
    let identity = Identity::open(&options.state)?;
    let mut backoff = Backoff::default();
    let mut accounts = loop {
        match Accounts::open(&options.state.join("accounts.db")).await {
            Err(full @ store::Error::Full) => backoff.pause("cannot open the accounts", full).await,
            opened => break opened?,
        }
    };
    loop {
        let served = match dial_controller(&identity, &options.controller, Service::Accounts(Nothing {})).await {
            Ok(link) => session::serve(&mut accounts, link, &mut backoff).await,
            Err(error) => Err(error.into()),
        };
        if let Err(error) = served {
            backoff.pause("cannot follow the controller", error).await;
        }
    }
}
