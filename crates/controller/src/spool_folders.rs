//! Moves a spool of format 1 into the tables. That was a tree in the controller's state folder:
//!
//! ```text
//! spool/UID/BUNDLE/DIGEST   a chunk
//! spool/UID/BUNDLE/record   in outputs that are whole
//! spool/UID/chunks/DIGEST   one more hard link to each chunk
//! ```

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use model::Uid;
use store::spool::{Bundle, Offer, Spool};

use crate::blobs::digest;
use crate::error::Error;

pub const FOLDER: &str = "spool";
const RECORD: &str = "record";
const POOL: &str = "chunks";

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::SpoolFolder { path: path.to_owned(), source }
}

fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let named = |entry: io::Result<fs::DirEntry>| entry.map(|it| (it.file_name().display().to_string(), it.path()));
    fs::read_dir(folder).and_then(|entries| entries.map(named).collect()).map_err(failed(folder))
}

/// Each bundle's folder goes as soon as the tables have it, so little more space is needed, and a crash loses nothing.
pub async fn migrate(state: &Path, spool: &mut Spool) -> Result<(), Error> {
    let root = state.join(FOLDER);
    if !root.exists() {
        return Ok(());
    }
    tracing::info!("moving {} into the database", root.display());
    for (name, user_folder) in entries(&root)? {
        let Ok(uid) = name.parse().map(Uid) else { continue };
        let pool = user_folder.join(POOL);
        if pool.exists() {
            fs::remove_dir_all(&pool).map_err(failed(&pool))?;
        }
        for (name, folder) in entries(&user_folder)? {
            if let Some(bundle) = Bundle::named(&name) {
                migrate_bundle(spool, uid, bundle, &folder).await?;
            }
        }
    }
    fs::remove_dir_all(&root).map_err(failed(&root))
}

async fn migrate_bundle(spool: &mut Spool, uid: Uid, bundle: Bundle, folder: &Path) -> Result<(), Error> {
    let touched = fs::metadata(folder).and_then(|found| found.modified()).map_err(failed(folder))?;
    let mut record = None;
    for (name, path) in entries(folder)? {
        let content = fs::read(&path).map_err(failed(&path))?;
        if name == RECORD {
            record = Some(content);
        } else {
            let offer = Offer { uid, bundle, id: &digest(&content), content: Some(&content) };
            spool.put(offer, u64::MAX, touched.into()).await?;
        }
    }
    if let Some(record) = record {
        spool.seal(uid, bundle, &record).await?;
    }
    fs::remove_dir_all(folder).map_err(failed(folder))
}
