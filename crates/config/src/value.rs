//! Single values, as people write them.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use model::grammar::{FEATURE, duration, is_feature, is_name};
use model::{ParseError, limits};

pub const YES_OR_NO: &[&str] = &["true", "false"];

/// A list's items, between commas or blanks.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character == ',' || character.is_whitespace()).filter(|item| !item.is_empty())
}

/// Nothing, and `none`, are empty lists.
pub fn list<T>(text: &str, parse: impl Fn(&str) -> Result<T, ParseError>) -> Result<Vec<T>, ParseError> {
    items(text).filter(|item| !item.eq_ignore_ascii_case("none")).map(parse).collect()
}

/// A list in which no two items have the same `identity`.
pub fn distinct<T, K: Ord>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, ParseError>,
    identity: impl Fn(&T) -> K,
) -> Result<Vec<T>, ParseError> {
    let list = list(text, parse)?;
    let identities: BTreeSet<K> = list.iter().map(identity).collect();
    if identities.len() < list.len() {
        return Err(ParseError::malformed(text, "a list that names each thing once"));
    }
    Ok(list)
}

/// `word` is None, and anything else is parsed.
pub fn unless<T>(
    word: &str,
    text: &str,
    parse: impl Fn(&str) -> Result<T, ParseError>,
) -> Result<Option<T>, ParseError> {
    if text.eq_ignore_ascii_case(word) { Ok(None) } else { parse(text).map(Some) }
}

pub fn flag(text: &str) -> Result<bool, ParseError> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "0" => Ok(false),
        _ => Err(ParseError::malformed(text, "true or false")),
    }
}

/// The range starts at 0 or 1.
pub fn number<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>, unit: &'static str) -> Result<T, ParseError> {
    let digits = text.replace('_', "");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(ParseError::malformed(text, "a whole number"));
    }
    within(text, digits.parse().unwrap_or(u64::MAX), range, unit)
}

/// Checks a `number` that was read from `text`. The range starts at 0 or 1.
pub fn within<T: TryFrom<u64>>(
    text: &str,
    number: u64,
    range: RangeInclusive<u64>,
    unit: &'static str,
) -> Result<T, ParseError> {
    if number < *range.start() {
        return Err(ParseError::malformed(text, "more than zero"));
    }
    match T::try_from(number) {
        Ok(fitting) if range.contains(&number) => Ok(fitting),
        _ => Err(ParseError::limit(text, *range.end(), unit)),
    }
}

/// A bare number is seconds here, as in slurm.conf, where a job's time limit is in minutes.
pub fn seconds(text: &str, least: u64) -> Result<u32, ParseError> {
    let seconds = number(text, 0..=u64::MAX, "seconds").or_else(|_| duration::seconds(text));
    let seconds = seconds.map_err(|_| ParseError::malformed(text, "a time such as 30 (seconds), 5m or 1h30m"))?;
    within(text, seconds, least..=u32::MAX.into(), "seconds")
}

pub fn name(text: &str) -> Result<String, ParseError> {
    if is_name(text) {
        Ok(text.to_owned())
    } else {
        Err(ParseError::malformed(text, "a name of 1 to 128 letters, digits and `_-.+@=`"))
    }
}

pub fn feature(text: &str) -> Result<String, ParseError> {
    if is_feature(text) { Ok(text.to_owned()) } else { Err(ParseError::malformed(text, FEATURE)) }
}

pub fn host(text: &str) -> Result<String, ParseError> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let fits = (1..=limits::HOST_NAME_BYTES).contains(&text.len());
    if fits && text.bytes().all(allowed) && !text.starts_with(['-', '.']) {
        Ok(text.to_owned())
    } else {
        Err(ParseError::malformed(text, "a host name of letters, digits and `-._`"))
    }
}

/// `HOST` or `HOST:PORT`, as `HOST:PORT`.
pub fn address(text: &str, usual_port: u16) -> Result<String, ParseError> {
    let expected = "an address such as head, head:7817, 10.0.0.1:7817 or [::1]:7817";
    with_port(text, usual_port).ok_or_else(|| ParseError::malformed(text, expected))
}

fn with_port(text: &str, usual_port: u16) -> Option<String> {
    if let Some(ip) = ip_address(text) {
        return Some(SocketAddr::new(ip, usual_port).to_string());
    }
    if let Ok(address) = text.parse::<SocketAddr>() {
        return (address.port() != 0).then(|| address.to_string());
    }
    let (name, port) = match text.split_once(':') {
        Some((name, port)) => (name, number(port, 1..=u16::MAX.into(), "").ok()?),
        None => (text, usual_port),
    };
    // Digits and dots that made no IP address are a typing error, or a port without its host.
    if name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    Some(format!("{}:{port}", host(name).ok()?))
}

/// With or without brackets.
pub fn ip_address(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().ok()
}

pub fn absolute_path(text: &str) -> Result<PathBuf, ParseError> {
    let path = PathBuf::from(text);
    if path.is_absolute() { Ok(path) } else { Err(ParseError::malformed(text, "an absolute path")) }
}

/// Where a process on the same host reaches what listens at `listen`.
pub fn loopback_for(listen: &str) -> String {
    match listen.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_unspecified() => {
            let ip: IpAddr = if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
            SocketAddr::new(ip, address.port()).to_string()
        }
        _ => listen.to_owned(),
    }
}
