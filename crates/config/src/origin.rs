//! Where a value came from, for errors and for `stokehold config`.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    /// What dev mode chooses for itself.
    Dev,
    File(PathBuf),
    Snap,
    /// An option on the command line, by its name.
    Option(&'static str),
    /// The journal, with who put it there.
    Cluster(Cow<'static, str>),
}

impl Origin {
    pub const CLUSTER: Self = Self::Cluster(Cow::Borrowed("the cluster's settings"));
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Dev => f.write_str("dev mode"),
            Self::File(path) => path.display().fmt(f),
            Self::Snap => f.write_str("snap set"),
            Self::Option(name) => f.write_str(name),
            Self::Cluster(source) => f.write_str(source),
        }
    }
}
