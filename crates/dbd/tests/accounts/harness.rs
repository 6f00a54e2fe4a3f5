//! The daemon, and stand-ins for controllers on loopback.

use std::path::Path;

use api::{AccountsPage, AccountsQuery, AccountsRecord, Reply};
use model::{Caller, Fact, Facts, JobIdentity, NameList, Refusal, Uid};
use proto::Message;
use stokehold_dbd::Options;
use store::accounts::SCHEMA;
use store::sql::Connection;
use tempfile::TempDir;
use tokio::io::ReadHalf;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use transport::link::{self, Receiver};
use transport::{
    AccountsQuestion, Authority, Commit, FromAccounts, Hello, Identity, Membership, Role, Stream, ToAccounts, Welcome,
};

use crate::facts::OWNER;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// With a CA of its own.
pub struct Controller {
    home: TempDir,
    identity: Identity,
    listener: TcpListener,
}

pub struct Link {
    pub receiver: Receiver<ReadHalf<Stream>>,
    outbox: mpsc::Sender<ToAccounts>,
    /// Of the last commit that was sent; at first, dbd's cursor.
    pub position: u64,
    pub saved: u64,
    /// The last that dbd sent.
    pub rates: model::Rates,
    /// Who asks, and whether that is an administrator.
    pub caller: (Uid, bool),
    pub visible: Option<Vec<String>>,
}

pub async fn with_dbd(options: &Options, test: impl AsyncFnOnce(&Controller) -> Outcome) -> Outcome {
    let controller = Controller::new().await?;
    during(options, &[&controller], test(&controller)).await
}

/// Runs a dbd that has joined these clusters, until `test` is over.
pub async fn during(options: &Options, controllers: &[&Controller], test: impl Future<Output = Outcome>) -> Outcome {
    let mut join_statuses = Vec::new();
    for Controller { home, listener, .. } in controllers {
        let folder = home.path().join("dbd");
        let controllers = listener.local_addr()?.to_string();
        join_statuses.push(Membership { folder, controllers }.into());
    }
    let tasks = LocalSet::new();
    tokio::select! {
        Err(error) = Box::pin(stokehold_dbd::serve(tokio::sync::watch::channel(options.clone()).1, join_statuses)) => Err(error.into()),
        outcome = Box::pin(tasks.run_until(test)) => outcome,
    }
}

/// Another way into the daemon's tables.
pub fn connection(options: &Options) -> Connection {
    Connection::new(SCHEMA.location(&options.database, &options.state))
}

pub async fn execute_sql(options: &Options, sql: &str) -> Outcome {
    Ok(connection(options).execute(sql, &[]).await.map(drop)?)
}

pub fn options(database: model::database::Database, state: &Path) -> Options {
    Options { state: state.into(), database, currency: "USD".into(), ..Options::default() }
}

impl Controller {
    pub async fn new() -> Outcome<Self> {
        let home = TempDir::new()?;
        let authority = Authority::open_or_create(home.path())?;
        std::fs::create_dir(home.path().join("dbd"))?;
        authority.issue(home.path(), Role::Controller, "head")?;
        authority.issue(&home.path().join("dbd"), Role::Dbd, "head")?;
        Ok(Self { identity: Identity::open(home.path())?, listener: TcpListener::bind("127.0.0.1:0").await?, home })
    }

    pub async fn accept(&self, cluster: &str, journal: &str) -> Outcome<Link> {
        let (stream, _) = self.identity.accept(self.listener.accept().await?.0).await?;
        let (reader, mut writer) = tokio::io::split(stream);
        let mut receiver = Receiver::new(reader);
        receiver.next::<Hello>().await?;
        link::write(
            &mut writer,
            &Welcome {
                cluster: cluster.into(),
                journal: journal.into(),
                protocol: transport::PROTOCOL,
                ..Welcome::default()
            },
        )
        .await?;
        let FromAccounts::Follow(position) = receiver.next::<FromAccounts>().await? else {
            return Err("the first message is not `follow`".into());
        };
        let (outbox, outgoing) = mpsc::channel(16);
        spawn_local(link::send_all(writer, outgoing));
        Ok(Link {
            receiver,
            outbox,
            position,
            saved: 0,
            rates: Default::default(),
            caller: (OWNER, false),
            visible: None,
        })
    }

    /// As `accept`, passing over the calls of a daemon that has gone since.
    pub async fn accept_again(&self, cluster: &str, journal: &str) -> Link {
        loop {
            if let Ok(link) = self.accept(cluster, journal).await {
                return link;
            }
        }
    }
}

impl Link {
    pub async fn commit(&mut self, facts: impl IntoIterator<Item = Fact>) -> Outcome {
        self.commit_encoded(Facts { facts: Vec::from_iter(facts) }.encode_to_vec()).await
    }

    pub async fn commit_encoded(&mut self, facts: Vec<u8>) -> Outcome {
        self.position += 1;
        let commit = Commit { position: self.position, facts };
        Ok(self.outbox.send(ToAccounts::Commit(commit)).await?)
    }

    pub async fn page(&mut self, query: &AccountsQuery) -> Outcome<Result<AccountsPage, Refusal>> {
        match self.ask(query).await? {
            Reply::Accounts(page) => Ok(Ok(page)),
            Reply::Refusal(refusal) => Ok(Err(refusal)),
            _ => Err("the reply is of the wrong kind".into()),
        }
    }

    pub async fn ask(&mut self, query: &AccountsQuery) -> Outcome<Reply> {
        let caller = Caller { uid: self.caller.0, ..Caller::default() };
        let administrator = self.caller.1;
        let question = AccountsQuestion {
            id: 9,
            position: self.position,
            caller,
            administrator,
            query: query.clone(),
            visible_accounts: self.visible.clone().map(|names| NameList { names }),
        };
        self.outbox.send(ToAccounts::Question(Box::new(question))).await?;
        loop {
            match self.receiver.next::<FromAccounts>().await? {
                FromAccounts::Saved(position) => self.saved = position,
                FromAccounts::Answer(answer) if answer.reply.len() > 1_200_000 => {
                    return Err("the reply is too long".into());
                }
                FromAccounts::Answer(answer) => {
                    return Ok(Reply::decode(&answer.reply[..])?);
                }
                FromAccounts::Rates(rates) => self.rates = rates,
                other => return Err(format!("unexpected: {other:?}").into()),
            }
        }
    }

    pub async fn records(&mut self, mut query: AccountsQuery) -> Outcome<Vec<AccountsRecord>> {
        let mut records = Vec::new();
        loop {
            let page = self.page(&query).await??;
            records.extend(page.records);
            query.after = page.next;
            if query.after.is_none() {
                return Ok(records);
            }
        }
    }

    /// Why the question is refused.
    pub async fn refusal(&mut self, query: AccountsQuery) -> Outcome<Refusal> {
        Ok(self.page(&query).await?.err().ok_or("it was answered")?)
    }

    /// Until dbd ends the link.
    pub async fn closed(mut self) {
        while self.receiver.next::<FromAccounts>().await.is_ok() {}
    }

    /// As `7_3:R 8:PD`.
    pub async fn list(&mut self, query: AccountsQuery) -> Outcome<String> {
        let shown = |record: &AccountsRecord| format!("{}:{}", record.job.label(), record.job.recorded_state.code());
        Ok(self.records(query).await?.iter().map(shown).collect::<Vec<_>>().join(" "))
    }
}
