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

const FORM: &str = "a URL such as mariadb://USER@HOST/DATABASE or postgres://USER@HOST:PORT/DATABASE";
const PLAIN: &str = "a well-formed URL: give a password that has `/`, `?` or `#` as its own setting";
const PORT: &str = "a URL with a port of 1 to 65535";

fn parse(text: &str) -> Result<Url, &'static str> {
    let parts = split(text)?;
    let (server, usual_port) = match parts.scheme() {
        "mariadb" => (Server::MariaDb, 3306),
        "mysql" => (Server::MySql, 3306),
        "postgres" | "postgresql" => (Server::Postgres, 5432),
        _ => return Err(FORM),
    };
    let mut url = Url {
        server,
        user: decode(parts.username())?,
        password: parts.password().map(decode).transpose()?.map(Password),
        host: "localhost".into(),
        port: parts.port().unwrap_or(usual_port),
        socket: None,
        name: decode(parts.path().strip_prefix('/').unwrap_or_default())?,
        tls: Tls::Prefer,
        ca: None,
        certificate: None,
        key: None,
    };
    if let Some(host) = parts.host_str().filter(|host| !host.is_empty()) {
        url.set_host(decode(host)?);
    }
    let mut tls = None;
    // Not `query_pairs`, which reads a `+` as a blank, as neither server's own client does.
    for option in parts.query().unwrap_or_default().split('&').filter(|option| !option.is_empty()) {
        let (key, value) = option.split_once('=').ok_or(FORM)?;
        let value = decode(value)?;
        match key.replace(['-', '_'], "").as_str() {
            "host" => url.set_host(value),
            "socket" => url.socket = Some(path(value)?),
            "port" => url.port = value.parse().map_err(|_| PORT)?,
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
    if url.port == 0 {
        return Err(PORT);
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

fn split(text: &str) -> Result<url::Url, &'static str> {
    // Both servers' clients take a user with no host, for a local socket. The standard for URLs does not.
    let lacks_host = text.split('/').nth(2).is_some_and(|authority| authority.ends_with('@'));
    let whole = if lacks_host { text.replacen("@/", "@localhost/", 1) } else { text.to_owned() };
    let parts = url::Url::parse(&whole).map_err(|error| match error {
        // What looks like a port is the start of a password that was cut short.
        url::ParseError::InvalidPort if text.rsplit_once('@').is_some_and(|(login, _)| has_delimiter(login)) => PLAIN,
        url::ParseError::InvalidPort => PORT,
        _ => FORM,
    })?;
    let query_has_login = parts.path().is_empty() && parts.query().is_some_and(|query| query.contains('@'));
    if parts.fragment().is_some() || parts.path().contains('@') || query_has_login {
        return Err(PLAIN);
    }
    Ok(parts)
}

fn has_delimiter(login: &str) -> bool {
    login.split_once("://").is_some_and(|(_, login)| login.contains(['/', '?', '#']))
}

impl Url {
    /// An absolute path is that of a socket.
    fn set_host(&mut self, host: String) {
        if host.starts_with('/') {
            self.socket = Some(host.into());
        } else {
            self.host = host.trim_matches(['[', ']']).to_owned();
        }
    }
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

    // The library leaves a `%` that starts no escape as it is, and a wrong password would be hard to trace to that.
    let starts_with_hex =
        |rest: &str| rest.get(..2).is_some_and(|two| two.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if !text.split('%').skip(1).all(starts_with_hex) {
        return Err(ESCAPES);
    }
    percent_encoding::percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| ESCAPES)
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
            ("mariadb://me@/jobs?socket=/run/s", "mariadb://me@/jobs?socket=/run/s", Tls::Disable),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((url.to_string().as_str(), url.tls), (shown, tls));
        }
        assert_eq!("mysql://me:p%40s@s@db/j".parse::<Url>().unwrap().password, Some(Password("p@s@s".into())));
        assert_eq!("mysql://me@db/j?password=a@/+b".parse::<Url>().unwrap().password, Some(Password("a@/+b".into())));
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
