//! `stokehold token` and `stokehold host`: who may join the cluster, and who has.

use std::io::Write;

use api::{Client, HostView, MemberReply, MemberRequest, TokenOrder};
use clap::{Args, Subcommand};
use model::grammar::{duration, hostlist};
use model::{JoinToken, ParseError, Roles, Text, Time};

use crate::error::say;
use crate::table::{Column, Table};
use crate::{Error, Failure, times};

/// What `stokehold host` refuses itself.
#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("name a host to revoke")]
    NoneNamed,
}

impl Failure for HostError {}

const YEAR: u64 = 366 * 86_400;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Token {
    #[command(subcommand)]
    verb: Option<TokenVerb>,
    /// What the host may be: compute, login, dbd or controller, or several between commas
    #[arg(long, required = true, value_name = "ROLE")]
    role: Vec<Roles>,
    /// Let any number of hosts use it, and let one that has lost its key take its name back
    #[arg(long)]
    many: bool,
    /// How long it can be used, such as 30m or 7d, or `never`
    #[arg(long, value_name = "TIME", default_value = "1d", value_parser = expiry)]
    expires: u64,
    /// Where the host finds a controller, in place of the controllers' own addresses
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = config::controller_address)]
    address: Vec<String>,
    /// How long each of the host's certificates holds; it renews them half way through
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = life)]
    certificate_life: u32,
}

#[derive(Subcommand)]
enum TokenVerb {
    /// List the tokens, without their secrets
    List,
    /// Let no more hosts join with a token
    Revoke {
        /// As `stokehold token list` gives it
        id: String,
    },
}

#[derive(Subcommand)]
pub enum Host {
    /// List the controllers, the hosts that have joined, and the latest refusals
    List,
    /// Revoke hosts' certificates, and end their links
    Revoke {
        /// A name, or several as in node[1-4]
        hosts: String,
    },
}

/// Stands for `never`.
const NEVER: u64 = u64::MAX;

fn expiry(text: &str) -> Result<u64, ParseError> {
    match if text.eq_ignore_ascii_case("never") { NEVER } else { duration::seconds(text)? } {
        0 => Err(ParseError::malformed(text, "a time of more than zero, or `never`")),
        seconds => Ok(seconds),
    }
}

fn life(text: &str) -> Result<u32, ParseError> {
    let seconds = Some(duration::seconds(text)?).filter(|seconds| (2..=10 * YEAR).contains(seconds));
    seconds.map(|seconds| seconds as u32).ok_or_else(|| ParseError::malformed(text, "a time from 2 s to 10 years"))
}

fn ask(client: &mut Client, request: MemberRequest) -> Result<MemberReply, Error> {
    let reply = client.members(request)?;
    for warning in &reply.warnings {
        say("stokehold", format_args!("warning: {warning}"));
    }
    Ok(reply)
}

/// With the tokens and the refusals, and the first of the hosts.
pub fn first_page(client: &mut Client) -> Result<MemberReply, Error> {
    ask(client, MemberRequest::List(String::new()))
}

pub fn token(Token { verb, role, many, expires, address, certificate_life }: Token) -> Result<u8, Error> {
    let client = &mut Client::default();
    match verb {
        Some(TokenVerb::List) => return list_tokens(&first_page(client)?),
        Some(TokenVerb::Revoke { id }) => return ask(client, MemberRequest::RevokeToken(id)).map(|_| 0),
        None => {}
    }
    let order = TokenOrder {
        secret: ipc::random::token()?,
        roles: role.into_iter().fold(Roles::default(), Roles::and),
        many,
        seconds: (expires != NEVER).then_some(expires),
        certificate_seconds: certificate_life,
    };
    let reply = ask(client, MemberRequest::MakeToken(order))?;
    let mut invitation = reply.invitation.ok_or(api::Error::Unexpected)?;
    let is_local = |address: &String| address.parse().is_ok_and(|at: std::net::SocketAddr| at.ip().is_loopback());
    if !address.is_empty() {
        invitation.addresses = address;
    } else if invitation.addresses.iter().all(is_local) {
        say("stokehold", "warning: the controller has only a loopback address, which no other machine can reach");
    }
    let mut seen = std::collections::BTreeSet::new();
    invitation.addresses.retain(|address| seen.insert(address.clone()));
    writeln!(std::io::stdout(), "{}", api::invitation_word(&invitation))?;
    Ok(0)
}

fn list_tokens(page: &MemberReply) -> Result<u8, Error> {
    let row = |token: &JoinToken| {
        let state = match &token.used_by {
            _ if token.revoked.is_some() => "revoked".into(),
            Some(name) if !token.many => format!("used by {name}"),
            _ if token.expires <= page.now => "expired".into(),
            _ => "valid".to_owned(),
        };
        let expires = if token.expires == Time::NEVER { "never".into() } else { times::show(token.expires) };
        let hosts = if token.many { "many" } else { "one" };
        [token.id(), token.roles.to_string(), hosts.into(), token.by.to_string(), expires, state]
    };
    print(["ID", "ROLES", "HOSTS", "UID", "EXPIRES", "STATE"], page.tokens.iter().map(row)).map(|()| 0)
}

pub fn host(verb: Host) -> Result<u8, Error> {
    let client = &mut Client::default();
    let Host::Revoke { hosts } = verb else { return list_hosts(client) };
    let names = hostlist::expand(&hosts)?;
    let mut status = 0;
    if names.is_empty() {
        return Err(HostError::NoneNamed.into());
    }
    for name in names {
        match ask(client, MemberRequest::RevokeHost(name)) {
            Err(error) if error.refusal().is_some_and(is_about_one_host) => status = error.report("stokehold"),
            outcome => drop(outcome?),
        }
    }
    Ok(status)
}

fn is_about_one_host(refusal: &model::Refusal) -> bool {
    matches!(refusal.kind, model::RefusalKind::NotFound | model::RefusalKind::InvalidRequest)
}

pub fn all_hosts(client: &mut Client) -> Result<MemberReply, Error> {
    let mut all = first_page(client)?;
    while let Some(after) = all.next {
        let page = ask(client, MemberRequest::List(after))?;
        all.hosts.extend(page.hosts);
        all.next = page.next;
    }
    all.hosts.sort_by(|left, right| hostlist::compare(&left.name, &right.name));
    Ok(all)
}

fn list_hosts(client: &mut Client) -> Result<u8, Error> {
    let all = all_hosts(client)?;
    let row = |host: &HostView| {
        let state = match (host.revoked, host.connected) {
            (Some(_), _) => "revoked",
            (None, true) => "connected",
            (None, false) => "away",
        };
        let joined = host.joined.map(times::show);
        let token = host.token.as_deref().map(JoinToken::id_of);
        let [joined, token] = [joined, token].map(|cell| cell.unwrap_or_else(|| "-".into()));
        [host.name.clone(), host.roles.to_string(), state.into(), joined, token, host.addresses.join(",")]
    };
    print(["HOST", "ROLES", "STATE", "JOINED", "TOKEN", "ADDRESSES"], all.hosts.iter().map(row))?;
    if !all.refused.is_empty() {
        writeln!(std::io::stdout())?;
        let row = |each: api::RefusedJoin| {
            [each.name.unwrap_or_else(|| "-".into()), each.address, times::show(each.at), each.cause]
        };
        print(["REFUSED", "FROM", "LAST", "CAUSE"], all.refused.into_iter().map(row))?;
    }
    Ok(0)
}

fn print<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Result<(), Error> {
    let rows: Vec<_> = rows.map(|row| row.map(|cell| Text::from(cell).to_string())).collect();
    let columns = head.map(|heading| Column::left(heading, 0));
    Ok(Table::print_compact(&mut std::io::stdout().lock(), columns, &rows)?)
}
