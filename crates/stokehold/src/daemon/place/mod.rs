//! Finds a daemon its place in a cluster: the host's own, or those that it has joined.
//!
//! ```text
//! STATE/identity.pem     in the host's own cluster, whose CA is in ../controller
//! STATE/clusters/ID/     all that it keeps for a cluster that it joined, so that nothing of another is overwritten
//! STATE/joined           those clusters' CAs, so that the token need not stay in the settings
//! STATE/../host-secret   how the controller knows one host's daemons from another's
//! ```

mod keep;
mod report;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use config::snap::{HOST_SECRET, JOINED};
use config::{Service, Settings};
use model::{Daemon, Invitation, Time};
use report::Report;
use tokio::sync::watch;
use transport::enrol::Applicant;
use transport::{Authority, Backoff, Identity, Membership, Role, Standing, file};

use crate::error::{Doing, Error};

const CLUSTERS: &str = "clusters";

pub struct Places {
    /// The first is the host's.
    pub standings: Vec<Standing>,
    /// For what the daemon keeps for all of them together.
    pub shared: PathBuf,
}

struct Place {
    service: Service,
    membership: Membership,
    source: Source,
    settings: Arc<Settings>,
    report: Report,
}

/// Where its certificate comes from.
enum Source {
    Own { name: String, authority: PathBuf },
    Joined(Box<Applicant>),
}

fn now() -> Time {
    SystemTime::now().into()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    (0..32).map(|at| u8::from_str_radix(text.get(2 * at..2 * at + 2)?, 16).ok()).collect()
}

fn make(folder: &Path) -> Result<(), Error> {
    let made = if folder.is_dir() { Ok(()) } else { DirBuilder::new().recursive(true).mode(0o700).create(folder) };
    made.doing(format_args!("make {}", folder.display()))
}

/// Starts the tasks that get the daemon its certificates and keep them good. `run` is where the doctor looks.
pub fn take(service: Service, state: &Path, run: Option<&Path>, settings: &Settings) -> Result<Places, Error> {
    let state = &std::path::absolute(state).doing("find the state folder")?;
    make(state)?;
    let own = if service == Service::Controller { state.clone() } else { state.with_file_name("controller") };
    let is_standby = settings.join.is_empty() && settings.keeps_own_cluster() && own.join(JOINED).exists();
    let keeps_own = settings.keeps_own_cluster() && !is_standby;
    if service == Service::Controller && (is_standby || !keeps_own && !settings.join.is_empty()) {
        settings.check_standby()?;
    }
    let joined = clusters(service, state, settings, keeps_own)?;
    let is_own = keeps_own || joined.is_empty();
    let host = nix::unistd::gethostname().doing("read the host's name")?;
    let name = settings.compute.node_name(&host.to_string_lossy());
    let (report, shared_settings) = (Report::new(run, service), Arc::new(settings.clone()));
    let mut sources = Vec::new();
    if is_own {
        let membership = Membership { folder: state.clone(), controllers: near(service, settings, true) };
        sources.push((membership, Source::Own { name: name.clone(), authority: own.clone() }));
    } else if matches!(service, Service::Gateway | Service::Controller) && own.join("journal.db").exists() {
        let said = format!(
            "this host has left its own cluster, and ends any job of that one that still runs here. That queue and its \
             accounts are kept in {}, and come back when snap.mode has `controller` and `join` is unset",
            state.with_file_name("").display()
        );
        tracing::warn!("{said}");
        report.line(usize::MAX).well(said);
    }
    for (authority, token) in joined {
        let folder = state.join(CLUSTERS).join(hex(&authority[..8]));
        make(&folder)?;
        // A host that DHCP calls something else is still the member that it was.
        let known = Identity::open(&folder).ok().filter(|_| settings.compute.name.is_none());
        let applicant = Applicant {
            name: known.map_or_else(|| name.clone(), |identity| identity.me().name.clone()),
            folder: folder.clone(),
            authority,
            token,
            addresses: if sources.is_empty() { near(service, settings, false) } else { String::new() },
            daemon: match service {
                Service::Controller => Daemon::Controller,
                Service::Dbd => Daemon::Dbd,
                Service::Gateway => Daemon::Gateway,
                Service::Compute => Daemon::Compute,
            },
            needs: settings.needs(service),
            host_secret: host_secret(&state.with_file_name(HOST_SECRET))?,
        };
        sources.push((Membership { folder, controllers: applicant.controllers() }, Source::Joined(applicant.into())));
    }
    let start = |(at, (membership, source))| {
        let place = Place { service, membership, source, settings: shared_settings.clone(), report: report.line(at) };
        let (tell, standing) = watch::channel(Err("this host has no certificate yet".to_owned()));
        tokio::spawn(async move {
            let identity = place.settle(&tell).await;
            let _ = tell.send_replace(Ok(place.membership.clone()));
            place.keep(&identity).await
        });
        Standing(standing)
    };
    let shared = if is_own { state.clone() } else { state.join(CLUSTERS) };
    Ok(Places { standings: sources.into_iter().enumerate().map(start).collect(), shared })
}

/// The addresses that the settings give for the host's cluster, between commas.
fn near(service: Service, settings: &Settings, is_own: bool) -> String {
    let given = settings.controller.address.clone();
    let is_here = service == Service::Controller || settings.mode.runs(Service::Controller) && given.is_none();
    let here = (is_here || is_own && given.is_none()).then(|| settings.local_controller());
    here.into_iter().chain(given).collect::<Vec<_>>().join(",")
}

type Clusters = Vec<(Vec<u8>, Option<Invitation>)>;

/// Each joined cluster's CA: those of the tokens, or with none set, those of the last start.
fn clusters(service: Service, state: &Path, settings: &Settings, keeps_own: bool) -> Result<Clusters, Error> {
    let path = state.join(JOINED);
    let before = fs::read_to_string(&path).unwrap_or_default();
    let clusters: Clusters = if settings.join.is_empty() && !keeps_own {
        before.lines().filter_map(unhex).map(|authority| (authority, None)).collect()
    } else {
        settings.tokens(service).into_iter().map(|token| (token.authority.clone(), Some(token.clone()))).collect()
    };
    match clusters.iter().map(|(authority, _)| hex(authority) + "\n").collect::<String>() {
        now if now == before => {}
        now if now.is_empty() => fs::remove_file(&path).doing(format_args!("remove {}", path.display()))?,
        now => file::save(&path, now)?,
    }
    Ok(clusters)
}

/// Whichever of the host's daemons comes first makes it.
fn host_secret(path: &Path) -> Result<Vec<u8>, Error> {
    if !path.exists() {
        let draft = path.with_file_name(format!(".{}", hex(&ipc::random::bytes::<8>().doing("make a name")?)));
        file::save(&draft, ipc::random::bytes::<32>().doing("make a secret")?)?;
        let linked = fs::hard_link(&draft, path).or_else(|error| if path.exists() { Ok(()) } else { Err(error) });
        let _ = fs::remove_file(&draft);
        linked.doing(format_args!("make {}", path.display()))?;
    }
    fs::read(path).doing(format_args!("read {}, which this host's daemons share", path.display()))
}

impl Place {
    /// Tries until the daemon has a certificate. One that it has already will do, even with no controller there.
    async fn settle(&self, tell: &watch::Sender<Result<Membership, String>>) -> Identity {
        let mut backoff = Backoff::default();
        loop {
            let (what, outcome) = match &self.source {
                Source::Own { name, authority } => ("this host has no certificate", self.issue(name, authority)),
                Source::Joined(applicant) => ("this host cannot join", self.join(applicant).await),
            };
            match outcome {
                Ok(identity) => return identity,
                Err(cause) => {
                    let _ = tell.send_replace(Err(format!("{what}: {cause}")));
                    if let Source::Joined(_) = self.source {
                        self.report.fault(format!("{what}: {cause}"));
                    }
                    backoff.pause(what, cause).await;
                }
            }
        }
    }

    fn issue(&self, name: &str, authority: &Path) -> Result<Identity, String> {
        let folder = &self.membership.folder;
        let is_renamed = |identity: &Identity| {
            self.service == Service::Compute && self.settings.compute.name.is_some() && identity.me().name != name
        };
        // A restore may have brought another CA.
        let is_orphan =
            |identity: &Identity| Authority::open(authority).is_ok_and(|ca| ca.public_key() != identity.authority());
        let kept = Identity::open(folder).ok().filter(|identity| !is_orphan(identity));
        if let Some(identity) =
            kept.filter(|identity| !is_renamed(identity) || !authority.join(Authority::FILE).exists())
        {
            return Ok(identity);
        }
        let role = hooks::strict::role_of(self.service);
        let opened =
            if role == Role::Controller { Authority::open_or_create(authority) } else { Authority::open(authority) };
        let opened = opened.map_err(|error| format!("`join` is not set, and no controller is beside it: {error}"))?;
        opened.issue(folder, role, name).and_then(|()| Identity::open(folder)).map_err(|error| error.to_string())
    }

    async fn join(&self, applicant: &Applicant) -> Result<Identity, String> {
        let may = applicant.enrolment().is_some_and(|last| last.roles.covers(applicant.needs));
        let kept = Identity::open(&applicant.folder).ok().filter(|kept| may && kept.me().name == applicant.name);
        let identity = match kept {
            Some(identity) => identity,
            None => {
                applicant.enrol(now).await.map_err(|error| keep::explain(applicant, error))?;
                tracing::info!(name = applicant.name, "joined the cluster");
                Identity::open(&applicant.folder).map_err(|error| error.to_string())?
            }
        };
        self.report.member(applicant);
        Ok(identity)
    }
}
