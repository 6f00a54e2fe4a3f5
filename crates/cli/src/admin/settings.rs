//! This host's own settings, as the table that its snap or dev mode has written.

use std::io;
use std::path::Path;

use api::{SNAP_SOCKET, gateway_socket};
use config::snap::{COMMON, Layout, TABLE};
use model::Text;

use crate::{Error, Failure};

/// Why the settings cannot be shown.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read the settings at {path}: {cause}. Run `stokehold doctor`")]
    Unreadable { path: Text, cause: io::Error },
}

impl Failure for SettingsError {}

pub const APPLY: &str = "sudo snap restart stokehold";

pub fn is_snap() -> bool {
    gateway_socket() == Path::new(SNAP_SOCKET)
}

/// The table that the cluster wrote when its settings were last applied.
pub fn applied() -> Result<String, Error> {
    let path = gateway_socket().with_file_name(TABLE);
    std::fs::read_to_string(&path)
        .map_err(|error| Error::from(SettingsError::Unreadable { path: path.as_path().into(), cause: error }))
}

/// The table that the snap's files give now. None for anybody but root, who cannot read them.
pub fn current() -> Option<Result<String, config::Error>> {
    let layout = Layout(COMMON.into());
    let table = || layout.layers().and_then(|layers| layers.settings().map(|_| config::table::render(&layers)));
    (is_snap() && std::fs::read_dir(layout.private()).is_ok()).then(table)
}
