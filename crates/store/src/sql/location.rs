//! Where a database is, and how a connection to it is made.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use model::database::{Database, Server, Tls, Url};
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

use super::Dialect;
use super::driver::Driver;

const MAX_PASSWORD_BYTES: u64 = 4096;
const MAX_PEM_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    File(PathBuf),
    Server { url: Arc<Url>, password_file: Option<PathBuf> },
}

impl Location {
    /// The server that the settings name, or else `file`.
    pub fn new(settings: &Database, file: &Path) -> Self {
        let Some(url) = settings.url.clone() else { return Self::File(file.to_owned()) };
        let url = Arc::new(Url { password: settings.password.clone().or(url.password), ..url });
        Self::Server { url, password_file: settings.password_file.clone() }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::File(_) => Dialect::Sqlite,
            Self::Server { url, .. } => match url.server {
                Server::MariaDb | Server::MySql => Dialect::MariaDb,
                Server::Postgres => Dialect::Postgres,
            },
        }
    }

    pub(super) async fn connect(&self) -> Result<Driver, sqlx::Error> {
        let (url, password) = match self {
            Self::File(path) => return Ok(Driver::Sqlite(sqlite(path).connect().await?)),
            Self::Server { url, password_file: Some(path) } => (url, Some(read_password(path)?)),
            Self::Server { url, .. } => (url, url.password.clone().map(|password| password.0)),
        };
        for path in [&url.ca, &url.certificate, &url.key].into_iter().flatten() {
            check_pem_file(path)?;
        }
        Ok(match url.server {
            Server::MariaDb | Server::MySql => Driver::MariaDb(log_in(url, mariadb(url, password)).await?),
            Server::Postgres => Driver::Postgres(postgres(url, password).connect().await?),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Server { url, .. } => url.fmt(f),
        }
    }
}

/// A commit returns only once it would survive a power cut.
fn sqlite(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(30))
        // A log that one large transaction blew up gives its room back.
        .pragma("journal_size_limit", "16777216")
        .disable_statement_logging()
}

fn mariadb(url: &Url, password: Option<String>) -> MySqlConnectOptions {
    let mut options = MySqlConnectOptions::new().host(&url.host).port(url.port).username(&url.user).database(&url.name);
    options = options.ssl_mode(match url.tls {
        Tls::Disable => MySqlSslMode::Disabled,
        Tls::Prefer => MySqlSslMode::Preferred,
        Tls::Require => MySqlSslMode::Required,
        Tls::VerifyCa => MySqlSslMode::VerifyCa,
        Tls::VerifyFull => MySqlSslMode::VerifyIdentity,
    });
    if let Some(password) = &password {
        options = options.password(password);
    }
    if let Some(socket) = &url.socket {
        options = options.socket(socket);
    }
    if let Some(ca) = &url.ca {
        options = options.ssl_ca(ca);
    }
    if let Some(certificate) = &url.certificate {
        options = options.ssl_client_cert(certificate);
    }
    if let Some(key) = &url.key {
        options = options.ssl_client_key(key);
    }
    options.disable_statement_logging()
}

/// Until MySQL has cached a user's password, it wants that in full. On a Unix socket it expects it in clear, where sqlx
/// asks for an RSA key and is refused. Over TLS the two agree.
async fn log_in(url: &Url, options: MySqlConnectOptions) -> Result<MySqlConnection, sqlx::Error> {
    const ACCESS_DENIED: u16 = 1045;
    let result = options.connect().await;
    let refusal = result.as_ref().err().and_then(sqlx::Error::as_database_error);
    let number = refusal.and_then(|error| error.try_downcast_ref()).map(MySqlDatabaseError::number);
    if number != Some(ACCESS_DENIED) || url.socket.is_none() || url.tls != Tls::Disable {
        return result;
    }
    match options.ssl_mode(MySqlSslMode::Required).connect().await {
        Err(sqlx::Error::Tls(_)) => result.map_err(|error| {
            let advice = "if it is MySQL and the password is right, turn on its TLS or reach it over TCP";
            sqlx::Error::InvalidArgument(format!("{error}; {advice}"))
        }),
        over_tls => over_tls,
    }
}

fn postgres(url: &Url, password: Option<String>) -> PgConnectOptions {
    let options = PgConnectOptions::new_without_pgpass().host(&url.host).port(url.port);
    let mut options = options.username(&url.user).database(&url.name).application_name("stokehold");
    options = options.ssl_mode(match url.tls {
        Tls::Disable => PgSslMode::Disable,
        Tls::Prefer => PgSslMode::Prefer,
        Tls::Require => PgSslMode::Require,
        Tls::VerifyCa => PgSslMode::VerifyCa,
        Tls::VerifyFull => PgSslMode::VerifyFull,
    });
    if let Some(password) = &password {
        options = options.password(password);
    }
    if let Some(socket) = &url.socket {
        options = options.socket(socket);
    }
    if let Some(ca) = &url.ca {
        options = options.ssl_root_cert(ca);
    }
    if let Some(certificate) = &url.certificate {
        options = options.ssl_client_cert(certificate);
    }
    if let Some(key) = &url.key {
        options = options.ssl_client_key(key);
    }
    options.disable_statement_logging()
}

/// The drivers would not say which file they could not read, and would read one without end.
fn check_pem_file(path: &Path) -> Result<(), sqlx::Error> {
    let file = std::fs::File::open(path).and_then(|file| file.metadata()).map_err(|error| unreadable(path, &error))?;
    if !file.is_file() || file.len() > MAX_PEM_BYTES {
        return Err(unreadable(path, &format!("it is not a file of at most {} MiB", MAX_PEM_BYTES >> 20)));
    }
    Ok(())
}

/// All of the file, but for one final newline.
fn read_password(path: &Path) -> Result<String, sqlx::Error> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_PASSWORD_BYTES + 1).read_to_string(&mut text));
    if read.map_err(|error| unreadable(path, &error))? as u64 > MAX_PASSWORD_BYTES {
        return Err(unreadable(path, &format!("a password has at most {MAX_PASSWORD_BYTES} bytes")));
    }
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

fn unreadable(path: &Path, cause: &dyn fmt::Display) -> sqlx::Error {
    sqlx::Error::InvalidArgument(format!("cannot read {}: {cause}", path.display()))
}
