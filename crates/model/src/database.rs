//! Where a daemon keeps its tables, as the settings say it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::ParseError;

/// With no URL, the daemon keeps an SQLite file in its own folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Database {
    pub url: Option<Url>,
    pub password: Option<Password>,
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Password(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// What a URL's scheme names. MariaDB and MySQL have one protocol, so either scheme reaches either server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    MariaDb,
    MySql,
    Postgres,
}

impl Server {
    pub fn scheme(self) -> &'static str {
        match self {
            Self::MariaDb => "mariadb",
            Self::MySql => "mysql",
            Self::Postgres => "postgres",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tls {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub server: Server,
    pub user: String,
    pub password: Option<Password>,
    pub host: String,
    pub port: u16,
    /// In place of the host: MariaDB's or MySQL's socket, or the folder that has PostgreSQL's.
    pub socket: Option<PathBuf>,
    pub name: String,
    pub tls: Tls,
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Database {
    /// What is wrong with the three settings taken together, in words that follow the first one's key.
    pub fn conflict(&self) -> Option<&'static str> {
        let in_url = self.url.as_ref().is_some_and(|url| url.password.is_some());
        match u8::from(in_url) + u8::from(self.password.is_some()) + u8::from(self.password_file.is_some()) {
            2.. => Some("has more than one password: give it in the URL, as its own setting, or in a file"),
            _ => None,
        }
    }
}

/// Whether a URL, even a malformed one, may have a password in it.
pub fn may_hold_password(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(':')) || rest.to_lowercase().contains("password")
}

impl FromStr for Url {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let shown = if may_hold_password(text) { "(hidden)" } else { text };
        parse(text).map_err(|expected| ParseError::malformed(shown, expected))
    }
}

fn parse(text: &str) -> Result<Url, &'static str> {
    const FORM: &str = "a URL such as mariadb://USER@HOST/DATABASE or postgres://USER@HOST:PORT/DATABASE";
    const PLAIN: &str = "a well-formed URL: give a password that has `/`, `?` or `#` as its own setting";
    let (server, port, rest) = match text.split_once("://") {
        Some(("mariadb", rest)) => (Server::MariaDb, 3306, rest),
        Some(("mysql", rest)) => (Server::MySql, 3306, rest),
        Some(("postgres" | "postgresql", rest)) => (Server::Postgres, 5432, rest),
        _ => return Err(FORM),
    };
    let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, name) = rest.split_once('/').unwrap_or((rest, ""));
    if text.contains('#') || name.contains('@') || (options.contains('@') && !rest.contains('/')) {
        return Err(PLAIN);
    }
    let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
    let mut url = Url {
        server,
        user: decode(user)?,
        password: password.map(decode).transpose()?.map(Password),
        host: "localhost".into(),
        port,
        socket: None,
        name: decode(name)?,
        tls: Tls::Prefer,
        ca: None,
        certificate: None,
        key: None,
    };
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (place, None),
    };
    let mut tls = None;
    let options = options.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').ok_or(FORM));
    let place = [("host", Some(host).filter(|host| !host.is_empty())), ("port", port)];
    for option in place.into_iter().filter_map(|(key, value)| Some(Ok((key, value?)))).chain(options) {
        let (key, value) = option?;
        let value = decode(value)?;
        match key.replace(['-', '_'], "").as_str() {
            "host" if !value.starts_with('/') => url.host = value.trim_matches(['[', ']']).to_owned(),
            "host" | "socket" => url.socket = Some(path(value)?),
            "port" => {
                url.port = value.parse().ok().filter(|port| *port > 0).ok_or("a URL with a port of 1 to 65535")?
            }
            "user" => url.user = value,
            "password" => url.password = Some(Password(value)),
            "dbname" => url.name = value,
            "sslmode" => tls = Some(mode(&value)?),
            "sslca" | "sslrootcert" => url.ca = Some(path(value)?),
            "sslcert" => url.certificate = Some(path(value)?),
            "sslkey" => url.key = Some(path(value)?),
            _ => return Err("a URL whose options are among socket, ssl-mode, ssl-ca, ssl-cert and ssl-key"),
        }
    }
    url.tls = match (tls, &url.ca) {
        (Some(Tls::Disable | Tls::Prefer), Some(_)) => return Err("a URL whose ssl-mode makes use of its ssl-ca"),
        (Some(Tls::Require), Some(_)) => Tls::VerifyCa,
        (Some(tls), _) => tls,
        (None, Some(_)) => Tls::VerifyFull,
        (None, None) if url.certificate.is_some() => Tls::Require,
        (None, None) if url.socket.is_some() => Tls::Disable,
        (None, None) => Tls::Prefer,
    };
    if url.certificate.is_some() != url.key.is_some() {
        return Err("a URL with both ssl-cert and ssl-key, or neither");
    }
    if url.user.is_empty() || url.name.is_empty() || url.host.is_empty() { Err(FORM) } else { Ok(url) }
}

fn path(text: String) -> Result<PathBuf, &'static str> {
    if text.starts_with('/') { Ok(text.into()) } else { Err("a URL whose paths are absolute") }
}

/// In PostgreSQL's words or MariaDB's.
fn mode(word: &str) -> Result<Tls, &'static str> {
    Ok(match word.to_ascii_lowercase().replace('_', "-").as_str() {
        "disable" | "disabled" => Tls::Disable,
        "prefer" | "preferred" => Tls::Prefer,
        "require" | "required" => Tls::Require,
        "verify-ca" => Tls::VerifyCa,
        "verify-full" | "verify-identity" => Tls::VerifyFull,
        _ => return Err("a URL whose ssl-mode is disable, prefer, require, verify-ca or verify-full"),
    })
}

fn decode(text: &str) -> Result<String, &'static str> {
    const ESCAPES: &str = "a URL in which each `%` starts an escape, such as %40, and the escapes make UTF-8";
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let (digits, rest) = part.split_at_checked(2).ok_or(ESCAPES)?;
        bytes.push(u8::from_str_radix(digits, 16).map_err(|_| ESCAPES)?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).map_err(|_| ESCAPES)
}

/// Without the password, and without the options of TLS.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, host, port, name, .. } = self;
        write!(f, "{}://{user}@", self.server.scheme())?;
        match &self.socket {
            Some(socket) => write!(f, "/{name}?socket={}", socket.display()),
            None if host.contains(':') => write!(f, "[{host}]:{port}/{name}"),
            None => write!(f, "{host}:{port}/{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_both_servers_write_them_and_shown_without_the_password() {
        for (text, shown, tls) in [
            ("mysql://me:p%40ss@db/jobs", "mysql://me@db:3306/jobs", Tls::Prefer),
            ("mariadb://me@localhost/jobs?socket=/run/s", "mariadb://me@/jobs?socket=/run/s", Tls::Disable),
            ("postgresql:///jobs?host=/run&user=me", "postgres://me@/jobs?socket=/run", Tls::Disable),
            ("postgres://me@%2Frun/jobs", "postgres://me@/jobs?socket=/run", Tls::Disable),
            ("postgres://me@[::1]/jobs?sslrootcert=/ca", "postgres://me@[::1]:5432/jobs", Tls::VerifyFull),
            ("mysql://me@[::1]:7/jobs?ssl-mode=REQUIRED", "mysql://me@[::1]:7/jobs", Tls::Require),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((url.to_string().as_str(), url.tls), (shown, tls));
        }
        assert_eq!("mysql://me:p%40s@s@db/j".parse::<Url>().unwrap().password, Some(Password("p@s@s".into())));
    }

    #[test]
    fn a_faulty_url_is_refused_with_the_reason_and_without_its_password() {
        for (text, reason) in [
            ("oracle://me:hunter2@db/jobs", "such as"),
            ("mysql://me:hunter2@db", "such as"),
            ("mysql://me:hunter2#1@db/jobs", "its own setting"),
            ("mysql://me:1/hunter2@db/jobs", "its own setting"),
            ("mysql://me:hunter2%é@db/jobs", "escape"),
            ("postgres://me@db:0/jobs?password=hunter2", "port"),
            ("postgres://me@db/jobs?sslmod=require", "options"),
            ("postgres://me@db/jobs?sslmode=disable&ssl-ca=/ca", "makes use"),
        ] {
            let error = text.parse::<Url>().unwrap_err().to_string();
            assert!(error.contains(reason) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
