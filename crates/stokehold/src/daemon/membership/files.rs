//! The files in which a daemon remembers which clusters it has joined, and as which host.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use config::snap::JOINED;
use config::{Service, Settings};
use data_encoding::HEXLOWER;
use model::Invitation;
use transport::file;

use crate::error::{Doing, Error};

pub const CLUSTERS: &str = "clusters";
const KEY_BYTES: usize = 32;

pub struct JoinedCluster {
    /// The public key of its first CA.
    pub id: Vec<u8>,
    pub token: Option<Invitation>,
}

impl JoinedCluster {
    pub fn folder(&self, state: &Path) -> PathBuf {
        state.join(CLUSTERS).join(HEXLOWER.encode(&self.id[..8]))
    }

    fn from_line(line: &str) -> Option<Self> {
        let id = HEXLOWER.decode(line.get(..2 * KEY_BYTES)?.as_bytes()).ok()?;
        Some(Self { id, token: None })
    }
}

/// Those of the tokens, which it records; or with none set, those of the last start.
pub fn joined_clusters(
    service: Service,
    state: &Path,
    settings: &Settings,
    keeps_own: bool,
) -> Result<Vec<JoinedCluster>, Error> {
    let path = state.join(JOINED);
    let recorded = fs::read_to_string(&path).unwrap_or_default();
    let clusters: Vec<JoinedCluster> = if settings.join.is_empty() && !keeps_own {
        recorded.lines().filter_map(JoinedCluster::from_line).collect()
    } else {
        let tokens = settings.tokens(service).into_iter();
        tokens.map(|token| JoinedCluster { id: token.cluster_id().to_vec(), token: Some(token.clone()) }).collect()
    };
    let record: String = clusters.iter().map(|cluster| HEXLOWER.encode(&cluster.id) + "\n").collect();
    if record != recorded {
        if record.is_empty() {
            fs::remove_file(&path).doing(format_args!("remove {}", path.display()))?;
        } else {
            file::save(&path, record)?;
        }
    }
    Ok(clusters)
}

/// Whichever of the host's daemons comes first makes it.
pub fn host_secret(path: &Path) -> Result<Vec<u8>, Error> {
    if !path.exists() {
        let name = HEXLOWER.encode(&ipc::random::bytes::<8>().doing("make a name")?);
        let draft = path.with_file_name(format!(".{name}"));
        file::save(&draft, ipc::random::bytes::<32>().doing("make a secret")?)?;
        let linked = fs::hard_link(&draft, path);
        let _ = fs::remove_file(&draft);
        if !path.exists() {
            linked.doing(format_args!("make {}", path.display()))?;
        }
    }
    fs::read(path).doing(format_args!("read {}, which this host's daemons share", path.display()))
}

pub fn make_folder(folder: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).doing(format_args!("make {}", folder.display()))
}
