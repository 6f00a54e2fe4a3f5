//! One backup of a schedule. It counts, and older ones go, only once it has been restored and read back.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use config::{Layers, Origin};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use model::Time;
use store::Location;
use store::accounts::Accounts;
use store::backup::Backup;

use super::error::BackupError;
use super::host::{self, Dataset};
use super::target::Target;
use crate::error::Doing;

const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const VERB: &str = "backup";

#[derive(clap::Args)]
pub struct Options {
    /// The folder of the daemons' folders
    #[arg(long)]
    state: PathBuf,
    #[command(flatten)]
    series: Series,
    #[arg(long)]
    keep: usize,
}

/// One host's backups in one folder, which other hosts and other files may share.
#[derive(clap::Args)]
pub struct Series {
    #[arg(long)]
    pub folder: PathBuf,
    #[arg(long)]
    pub host: String,
}

impl Series {
    /// The oldest first.
    pub fn made(&self) -> Vec<(Time, PathBuf)> {
        let dated = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let time = name.to_str()?.strip_prefix(&self.host)?.strip_prefix('-')?.strip_suffix(".backup")?;
            let time = TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, time).ok()?).ok()?;
            Some((Time::from_seconds(time.as_second()), entry.path()))
        };
        let mut made = Vec::from_iter(fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(dated));
        made.sort();
        made
    }
}

/// The host's settings come on standard input.
pub async fn make(Options { state, series, keep }: &Options) -> Result<(), BackupError> {
    let mut layers = Layers::default();
    let document = io::read_to_string(io::stdin()).doing("read the settings")?;
    layers.add_document(document.as_bytes(), &Origin::Option("the daemon's settings"))?;
    let host = host::of_daemon(state, layers)?;
    let datasets: Vec<&Dataset> = host.datasets.iter().filter(|dataset| dataset.is_here).collect();

    let scratch = series.folder.join(format!(".{}.unchecked", series.host));
    let _ = fs::remove_dir_all(&scratch);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&scratch);
    made.doing(format_args!("make a folder in {}", series.folder.display()))?;
    let path = series.folder.join(format!("{}-{}.backup", series.host, Timestamp::now().strftime(TIME_FORMAT)));
    let outcome = write_checked(&host, &datasets, &scratch, &path).await;
    let _ = fs::remove_dir_all(&scratch);
    outcome?;

    let others = series.made().into_iter().filter(|(_, other)| *other != path);
    for (_, old) in others.rev().skip(keep.saturating_sub(1)) {
        fs::remove_file(&old).doing(format_args!("remove {}", old.display()))?;
    }
    Ok(())
}

async fn write_checked(
    host: &host::Installation,
    datasets: &[&Dataset],
    scratch: &Path,
    path: &Path,
) -> Result<(), BackupError> {
    let draft = scratch.join("backup");
    let writing = || format!("write {}", path.display());
    let file = File::options().write(true).create_new(true).mode(0o600).open(&draft).doing(writing())?;
    super::back_up(host, datasets, &mut BufWriter::new(&file)).await?;
    file.sync_all().doing(writing())?;
    let backup = Backup::open(File::open(&draft).doing(writing())?)?;
    for dataset in datasets {
        if backup.has(dataset.schema)? {
            check(&backup, dataset, scratch).await?;
        }
    }
    fs::rename(&draft, path).doing(writing())?;
    Ok(File::open(path.with_file_name("")).and_then(|folder| folder.sync_all()).doing(writing())?)
}

/// Restores it to SQLite, and opens that as its daemon would.
async fn check(backup: &Backup, original: &Dataset, scratch: &Path) -> Result<(), BackupError> {
    let location = Location::File(original.schema.file(scratch));
    let copy = Dataset { location, folder: scratch.to_owned(), ..*original };
    let target = Target::claim(&copy, false).await?;
    target.fill(backup, VERB).await?;
    target.database.finish_filling(&target.lease).await?;
    if copy.is_journal() {
        controller::restore::check(&target.database, &target.lease).await?;
    } else if !copy.is_spool() {
        Accounts::under(&target.database, &target.lease).await?.journals().await?;
    }
    Ok(())
}
