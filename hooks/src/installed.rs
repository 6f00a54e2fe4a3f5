//! Keeps a copy of a tree of files under a folder that others use too.
//!
//! A file there is ours only while it has the content that we gave it, which a ledger records. Any other file is never
//! replaced or removed. The copies are real files, since a link into the snap would dangle during each refresh.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::{Doing, Error, file};

/// In place of a digest, for a folder that we made.
const FOLDER: &str = "folder";

pub struct Copies {
    root: PathBuf,
    ledger_path: PathBuf,
    /// Paths under the root, each with a digest. While an update is under way, a path has the old and the new one.
    ledger: BTreeSet<(PathBuf, String)>,
    /// By device and inode: every command is the same file.
    digests: HashMap<(u64, u64), String>,
}

impl Copies {
    pub fn open(root: &Path, ledger_path: &Path) -> Result<Self, Error> {
        let text = match fs::read_to_string(ledger_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.doing("read", ledger_path)?,
        };
        let entries = text.lines().filter_map(|line| line.split_once(' '));
        let ledger = entries.map(|(digest, path)| (path.into(), digest.to_owned())).collect();
        Ok(Self { root: root.to_owned(), ledger_path: ledger_path.to_owned(), ledger, digests: HashMap::new() })
    }

    /// Makes our files those of `source`, or with None removes them. Returns others' files that stand in the way.
    pub fn update(mut self, source: Option<&Path>) -> Result<Vec<PathBuf>, Error> {
        let mut wanted = BTreeMap::new();
        source.map_or(Ok(()), |source| self.list(source, Path::new(""), &mut wanted))?;
        // Every file is judged before any is changed, since a new one may get the inode of one that has gone.
        let (mut foreign, mut present) = (Vec::new(), BTreeMap::new());
        let paths: BTreeSet<_> = wanted.keys().chain(self.ledger.iter().map(|(path, _)| path)).cloned().collect();
        for path in paths {
            match self.found(&path)? {
                None => {}
                Some(digest) if self.ledger.contains(&(path.clone(), digest.clone())) => {
                    drop(present.insert(path, digest))
                }
                Some(_) => foreign.extend(wanted.remove(&path).map(|_| self.root.join(path))),
            }
        }
        let folders = wanted.keys().flat_map(|path| path.ancestors().skip(1));
        let missing: BTreeSet<PathBuf> =
            folders.filter(|path| !self.root.join(path).exists()).map(Into::into).collect();
        self.ledger.extend(missing.iter().map(|path| (path.clone(), FOLDER.to_owned())));
        self.ledger.extend(wanted.iter().map(|(path, (_, digest))| (path.clone(), digest.clone())));
        self.save()?;

        for folder in missing.iter().map(|path| self.root.join(path)) {
            fs::create_dir(&folder)
                .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o755)))
                .doing("make", &folder)?;
        }
        let mut written: HashMap<&str, PathBuf> = HashMap::new();
        for (path, (from, digest)) in &wanted {
            let to = self.root.join(path);
            let link = |twin| file::replace_with(&to, |fresh| fs::hard_link(twin, fresh)).is_ok();
            if present.get(path) != Some(digest) && !written.get(digest.as_str()).is_some_and(link) {
                let content = File::open(from).doing("read", from)?;
                file::replace(&to, content.metadata().doing("read", from)?.mode() & 0o755, content)?;
            }
            written.insert(digest, to);
        }
        // Backwards, so that a folder comes after what is in it.
        for (path, digest) in present.iter().rev().filter(|(path, _)| !wanted.contains_key(*path)) {
            let path = self.root.join(path);
            if digest == FOLDER {
                let _ = fs::remove_dir(path);
            } else {
                fs::remove_file(&path).doing("remove", &path)?;
            }
        }
        self.ledger.retain(|(path, digest)| match wanted.get(path) {
            Some((_, wanted)) => wanted == digest,
            None => digest == FOLDER && self.root.join(path).is_dir(),
        });
        self.save().map(|()| foreign)
    }

    /// Follows links, and gives each file's place and digest.
    fn list(
        &mut self,
        source: &Path,
        under: &Path,
        files: &mut BTreeMap<PathBuf, (PathBuf, String)>,
    ) -> Result<(), Error> {
        for entry in fs::read_dir(source).doing("list", source)? {
            let entry = entry.doing("list", source)?;
            let (from, path) = (entry.path(), under.join(entry.file_name()));
            if from.is_dir() {
                self.list(&from, &path, files)?;
            } else {
                let digest = self.digest(&from).doing("read", &from)?;
                files.insert(path, (from, digest));
            }
        }
        Ok(())
    }

    /// What is at a path under the root. We make no links, so one gets a digest that no ledger has.
    fn found(&mut self, path: &Path) -> Result<Option<String>, Error> {
        let path = self.root.join(path);
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(found) if found.is_file() => self.digest(&path).map(Some),
            Ok(found) => Ok(Some(if found.is_dir() { FOLDER } else { "other" }.to_owned())),
        }
        .doing("read", &path)
    }

    fn digest(&mut self, path: &Path) -> io::Result<String> {
        let mut file = File::open(path)?;
        let inode = file.metadata().map(|found| (found.dev(), found.ino()))?;
        if let Some(digest) = self.digests.get(&inode) {
            return Ok(digest.clone());
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let digest = ring::digest::digest(&ring::digest::SHA256, &content);
        Ok(self
            .digests
            .entry(inode)
            .or_insert(digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
            .clone())
    }

    fn save(&self) -> Result<(), Error> {
        let text: String = self.ledger.iter().map(|(path, digest)| format!("{digest} {}\n", path.display())).collect();
        file::replace(&self.ledger_path, 0o600, text.as_bytes())
    }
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

        fn update(&self, source: Option<&Path>) -> Vec<PathBuf> {
            Copies::open(&self.local(""), &self.0.path().join("ledger")).unwrap().update(source).unwrap()
        }

        fn install(&self, files: &[(&str, &str)]) -> Vec<PathBuf> {
            let source = tempfile::tempdir().unwrap();
            for (path, content) in files.iter().map(|(path, content)| (source.path().join(path), content)) {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, content).unwrap();
            }
            self.update(Some(source.path()))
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
        host.update(None);
        assert_eq!([host.read("bin/before").unwrap(), host.read("bin/changed").unwrap()], ["theirs", "edited"]);
        assert!(host.local("bin/link").is_symlink());
    }

    #[test]
    fn removal_leaves_the_folders_as_they_were_but_for_what_others_have_added() {
        let host = Host::new();
        host.install(&[("bin/a", "1"), ("share/man/a.1", "page"), ("share/zsh/_a", "words")]);
        fs::write(host.local("share/man/theirs.1"), "theirs").unwrap();
        host.update(None);
        assert_eq!(fs::read_dir(host.local("bin")).unwrap().count(), 0);
        assert!(host.local("share/man/theirs.1").exists() && !host.local("share/zsh").exists());
        assert_eq!(host.read("share/man/a.1"), None);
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
