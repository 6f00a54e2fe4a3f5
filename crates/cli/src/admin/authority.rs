//! `stokehold ca`: the cluster's CA, and its replacement.

use std::io::{self, Write};
use std::time::Duration;

use api::{AuthorityView, Client, MemberRequest};
use clap::Subcommand;
use model::{Rotation, fingerprint};

use super::members;
use crate::Error;
use crate::error::say;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Of those. A stage that has taken longer is worth a word.
const POLLS_BEFORE_COMPLAINT: u32 = 50;

#[derive(Subcommand)]
pub enum Verb {
    /// Show the CA's key, and how far a rotation has come
    Show,
    /// Move the running cluster to a new CA, and retire the old one. It goes on if this command is interrupted
    Rotate,
}

pub fn main(verb: &Verb) -> Result<u8, Error> {
    let client = &mut Client::default();
    let present = ask(client)?;
    match verb {
        Verb::Show => show(&present)?,
        Verb::Rotate => rotate(client, present)?,
    }
    Ok(0)
}

fn ask(client: &mut Client) -> Result<AuthorityView, Error> {
    Ok(client.members(MemberRequest::Authority)?.authority.ok_or(api::Error::Unexpected)?)
}

fn show(AuthorityView { key, rotation, awaited }: &AuthorityView) -> io::Result<()> {
    writeln!(io::stdout(), "The CA's key is {}", fingerprint(key))?;
    let Some(rotation) = rotation else { return Ok(()) };
    let awaited = if awaited.is_empty() { String::new() } else { format!(", and waits for {awaited}") };
    writeln!(io::stdout(), "A rotation is {}{awaited}", rotation.stage)
}

fn rotate(client: &mut Client, before: AuthorityView) -> Result<(), Error> {
    client.members(MemberRequest::Rotate(before.key))?;
    let mut last_stage = None;
    let mut polls = 0;
    let after = loop {
        let view = ask(client)?;
        let Some(Rotation { stage, controllers, .. }) = &view.rotation else { break view };
        if last_stage.is_none() {
            let names: Vec<&str> = controllers.iter().map(|host| host.name.as_str()).collect();
            writeln!(io::stdout(), "The new key goes to {}", names.join(", "))?;
        }
        polls = if last_stage.replace(*stage) == Some(*stage) { polls + 1 } else { 0 };
        if polls == POLLS_BEFORE_COMPLAINT && !view.awaited.is_empty() {
            say("stokehold", format_args!("{stage}: waiting for {}", view.awaited));
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    writeln!(io::stdout(), "The CA's key is now {}, and the old one is refused", fingerprint(&after.key))?;
    say("stokehold", "make a new backup: those that you have would bring the old key back on a new host");
    let page = members::first_page(client)?;
    let is_usable = |token: &&model::JoinToken| token.end() > page.now && (token.many || token.used_by.is_none());
    if let count @ 1.. = page.tokens.iter().filter(is_usable).count() {
        say(
            "stokehold",
            format_args!("tokens from before that still let hosts join: {count}; see `stokehold token list`"),
        );
    }
    Ok(())
}
