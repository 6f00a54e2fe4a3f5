//! Keeps a copy of a tree of files under a folder that others use too.
//!
//! A file there is ours only while it has the content that we gave it, which a manifest records. Any other file is
//! never replaced or removed. The copies are real files, since a link into the snap would dangle during each refresh.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;

use crate::error::{Context, Error};
use crate::file;

/// In place of a digest, for a folder that we made.
const FOLDER: &str = "folder";
/// In place of a digest, for a link or a device. We make none, so no manifest has it.
const OTHER: &str = "other";

/// A file that is to be installed.
struct Source {
    path: PathBuf,
    digest: String,
}

/// By their paths under the root.
type Wanted = BTreeMap<PathBuf, Source>;

/// What was under the root before anything was changed.
#[derive(Default)]
struct Survey {
    /// Our files and folders, with their digests.
    ours: BTreeMap<PathBuf, String>,
    foreign: BTreeSet<PathBuf>,
}

pub struct InstalledFiles {
    root: PathBuf,
    manifest_path: PathBuf,
    /// Paths under the root, each with a digest. While an update is under way, a path has the old and the new one.
    manifest: BTreeSet<(PathBuf, String)>,
    /// By device and inode: every command is the same file.
    digests: HashMap<(u64, u64), String>,
}

impl InstalledFiles {
    pub fn open(root: &Path, manifest_path: &Path) -> Result<Self, Error> {
        let text = match fs::read_to_string(manifest_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.doing("read", manifest_path)?,
        };
        let entries = text.lines().filter_map(|line| line.split_once(' '));
        let manifest = entries.map(|(digest, path)| (path.into(), digest.to_owned())).collect();
        Ok(Self { root: root.to_owned(), manifest_path: manifest_path.to_owned(), manifest, digests: HashMap::new() })
    }

    /// Makes our files those in the folder `source`. Returns others' files that stand in the way.
    pub fn install(mut self, source: &Path) -> Result<Vec<PathBuf>, Error> {
        let mut wanted = Wanted::new();
        self.list_sources(source, Path::new(""), &mut wanted)?;
        self.update(wanted)
    }

    pub fn remove_all(self) -> Result<(), Error> {
        self.update(Wanted::new())?;
        Ok(())
    }

    fn update(mut self, mut wanted: Wanted) -> Result<Vec<PathBuf>, Error> {
        // Every file is judged before any is changed, since a new one may get the inode of one that has gone.
        let survey = self.survey(&wanted)?;
        let mut in_the_way = Vec::new();
        for path in &survey.foreign {
            if wanted.remove(path).is_some() {
                in_the_way.push(self.root.join(path));
            }
        }
        let new_folders = self.missing_folders(&wanted);
        self.record_intent(&new_folders, &wanted)?;
        self.make_folders(&new_folders)?;
        self.write_files(&wanted, &survey)?;
        self.remove_unwanted(&wanted, &survey)?;
        self.record_result(&wanted)?;
        Ok(in_the_way)
    }

    /// Follows links.
    fn list_sources(&mut self, folder: &Path, under: &Path, wanted: &mut Wanted) -> Result<(), Error> {
        for entry in fs::read_dir(folder).doing("list", folder)? {
            let entry = entry.doing("list", folder)?;
            let path = entry.path();
            let destination = under.join(entry.file_name());
            if path.is_dir() {
                self.list_sources(&path, &destination, wanted)?;
            } else {
                let digest = self.digest(&path).doing("read", &path)?;
                wanted.insert(destination, Source { path, digest });
            }
        }
        Ok(())
    }

    fn survey(&mut self, wanted: &Wanted) -> Result<Survey, Error> {
        let recorded = self.manifest.iter().map(|(path, _)| path);
        let paths: BTreeSet<PathBuf> = wanted.keys().chain(recorded).cloned().collect();
        let mut survey = Survey::default();
        for path in paths {
            let absolute = self.root.join(&path);
            let Some(digest) = self.identify(&absolute).doing("read", &absolute)? else { continue };
            if self.manifest.contains(&(path.clone(), digest.clone())) {
                survey.ours.insert(path, digest);
            } else {
                survey.foreign.insert(path);
            }
        }
        Ok(survey)
    }

    /// In order, so that a folder comes before what is in it.
    fn missing_folders(&self, wanted: &Wanted) -> BTreeSet<PathBuf> {
        let folders = wanted.keys().flat_map(|path| path.ancestors().skip(1));
        folders.filter(|folder| !self.root.join(folder).exists()).map(PathBuf::from).collect()
    }

    /// Before anything is made, so that what an interrupted update leaves is still known to be ours.
    fn record_intent(&mut self, new_folders: &BTreeSet<PathBuf>, wanted: &Wanted) -> Result<(), Error> {
        for folder in new_folders {
            self.manifest.insert((folder.clone(), FOLDER.to_owned()));
        }
        for (path, source) in wanted {
            self.manifest.insert((path.clone(), source.digest.clone()));
        }
        self.save()
    }

    fn make_folders(&self, folders: &BTreeSet<PathBuf>) -> Result<(), Error> {
        for folder in folders {
            let folder = self.root.join(folder);
            fs::create_dir(&folder).doing("make", &folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o755)).doing("make", &folder)?;
        }
        Ok(())
    }

    fn write_files(&self, wanted: &Wanted, survey: &Survey) -> Result<(), Error> {
        let mut by_digest: HashMap<&str, PathBuf> = HashMap::new();
        for (path, source) in wanted {
            let destination = self.root.join(path);
            if survey.ours.get(path) != Some(&source.digest) {
                link_or_copy(&source.path, by_digest.get(source.digest.as_str()), &destination)?;
            }
            by_digest.insert(&source.digest, destination);
        }
        Ok(())
    }

    fn remove_unwanted(&self, wanted: &Wanted, survey: &Survey) -> Result<(), Error> {
        // Backwards, so that a folder comes after what is in it.
        for (path, digest) in survey.ours.iter().rev().filter(|(path, _)| !wanted.contains_key(*path)) {
            let path = self.root.join(path);
            if digest == FOLDER {
                // A folder that still holds anything stays.
                let _ = fs::remove_dir(path);
            } else {
                fs::remove_file(&path).doing("remove", &path)?;
            }
        }
        Ok(())
    }

    fn record_result(&mut self, wanted: &Wanted) -> Result<(), Error> {
        self.manifest.retain(|(path, digest)| match wanted.get(path) {
            Some(source) => source.digest == *digest,
            None => digest == FOLDER && self.root.join(path).is_dir(),
        });
        self.save()
    }

    /// The digest of what is at `path`, if anything is.
    fn identify(&mut self, path: &Path) -> io::Result<Option<String>> {
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(found) if found.is_file() => self.digest(path).map(Some),
            Ok(found) if found.is_dir() => Ok(Some(FOLDER.to_owned())),
            Ok(_) => Ok(Some(OTHER.to_owned())),
        }
    }

    fn digest(&mut self, path: &Path) -> io::Result<String> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        let inode = (metadata.dev(), metadata.ino());
        if let Some(digest) = self.digests.get(&inode) {
            return Ok(digest.clone());
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let digest = HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, &content).as_ref());
        self.digests.insert(inode, digest.clone());
        Ok(digest)
    }

    fn save(&self) -> Result<(), Error> {
        let lines = self.manifest.iter().map(|(path, digest)| format!("{digest} {}\n", path.display()));
        file::replace(&self.manifest_path, 0o600, lines.collect::<String>().as_bytes())
    }
}

/// `twin` is an installed file with the same content. Linking to it fails across file systems.
fn link_or_copy(source: &Path, twin: Option<&PathBuf>, destination: &Path) -> Result<(), Error> {
    if let Some(twin) = twin
        && file::replace_with(destination, |temporary| fs::hard_link(twin, temporary)).is_ok()
    {
        return Ok(());
    }
    let content = File::open(source).doing("read", source)?;
    let mode = content.metadata().doing("read", source)?.mode() & 0o755;
    file::replace(destination, mode, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Host(tempfile::TempDir);

    impl Host {
        fn new() -> Self {
            let host = Self(tempfile::tempdir().unwrap());
            fs::create_dir_all(host.local("bin")).unwrap();
            host
        }

        fn local(&self, path: &str) -> PathBuf {
            self.0.path().join("local").join(path)
        }

        fn read(&self, path: &str) -> Option<String> {
            fs::read_to_string(self.local(path)).ok()
        }

        fn open(&self) -> InstalledFiles {
            InstalledFiles::open(&self.local(""), &self.0.path().join("manifest")).unwrap()
        }

        fn install(&self, files: &[(&str, &str)]) -> Vec<PathBuf> {
            let source = tempfile::tempdir().unwrap();
            for (path, content) in files.iter().map(|(path, content)| (source.path().join(path), content)) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, content).unwrap();
            }
            self.open().install(source.path()).unwrap()
        }
    }

    #[test]
    fn a_refresh_replaces_files_without_writing_into_them_and_drops_those_that_have_gone() {
        let host = Host::new();
        host.install(&[("bin/a", "1"), ("bin/b", "1"), ("share/man/old.1", "page")]);
        let open = File::open(host.local("bin/a")).unwrap();
        assert_eq!(open.metadata().unwrap().nlink(), 2);
        host.install(&[("bin/a", "2"), ("bin/b", "2")]);
        assert_eq!([host.read("bin/a").unwrap(), host.read("bin/b").unwrap()], ["2", "2"]);
        assert_eq!(io::read_to_string(open).unwrap(), "1");
        assert!(!host.local("share").exists());
    }

    #[test]
    fn a_file_that_was_there_before_or_was_changed_since_is_never_replaced_or_removed() {
        let host = Host::new();
        fs::write(host.local("bin/before"), "theirs").unwrap();
        std::os::unix::fs::symlink("nowhere", host.local("bin/link")).unwrap();
        let files = |content| [("bin/before", "ours"), ("bin/changed", content), ("bin/link", "ours")];
        assert_eq!(host.install(&files("1")), [host.local("bin/before"), host.local("bin/link")]);
        fs::write(host.local("bin/changed"), "edited").unwrap();
        assert_eq!(host.install(&files("2")).len(), 3);
        host.open().remove_all().unwrap();
        assert_eq!([host.read("bin/before").unwrap(), host.read("bin/changed").unwrap()], ["theirs", "edited"]);
        assert!(host.local("bin/link").is_symlink());
    }

    #[test]
    fn removal_leaves_the_folders_as_they_were_but_for_what_others_have_added() {
        let host = Host::new();
        host.install(&[("bin/a", "1"), ("share/man/a.1", "page"), ("share/zsh/_a", "words")]);
        fs::write(host.local("share/man/theirs.1"), "theirs").unwrap();
        host.open().remove_all().unwrap();
        assert_eq!(fs::read_dir(host.local("bin")).unwrap().count(), 0);
        assert!(host.local("share/man/theirs.1").exists() && !host.local("share/zsh").exists());
        assert_eq!(host.read("share/man/a.1"), None);
    }

    #[test]
    fn a_stored_manifest_gives_each_files_sha_256_in_hex_and_its_path() {
        let host = Host::new();
        fs::write(host.local("bin/a"), "abc").unwrap();
        let manifest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad bin/a\n";
        fs::write(host.0.path().join("manifest"), manifest).unwrap();
        assert!(host.install(&[("bin/a", "newer")]).is_empty());
        assert_eq!(host.read("bin/a").unwrap(), "newer");
    }

    #[test]
    fn a_file_that_was_deleted_is_put_back() {
        let host = Host::new();
        host.install(&[("bin/a", "1")]);
        fs::remove_file(host.local("bin/a")).unwrap();
        assert!(host.install(&[("bin/a", "1")]).is_empty());
        assert_eq!(host.read("bin/a").unwrap(), "1");
    }
}
