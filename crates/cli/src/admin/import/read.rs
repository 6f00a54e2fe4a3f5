//! The grammar of `slurm.conf`: comments, continued lines, `Include`, and `Key=value` with or without quotes.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Location, Note, Severity, is_any};

/// Of all the files together.
const BYTES: u64 = 16 << 20;
const FILES: usize = 10_000;
const DEPTH: usize = 32;
/// The keys that name what a line is about.
const SUBJECTS: [&str; 7] = ["NodeName", "NodeSet", "PartitionName", "DownNodes", "Name", "SwitchName", "BlockName"];

/// Why a file that is there is not read.
#[derive(Debug, thiserror::Error)]
enum IncludeError {
    #[error("it includes itself")]
    Loop,
    #[error("the limits are {} MiB in all, in {FILES} files, {DEPTH} deep", BYTES >> 20)]
    TooMuch,
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: String,
    pub value: String,
    pub location: Location,
}

impl Pair {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }
}

#[derive(Default)]
pub struct Reader {
    /// None is empty.
    pub lines: Vec<Vec<Pair>>,
    pub notes: Vec<Note>,
    /// The files that are being read, the outermost first.
    open: Vec<PathBuf>,
    /// Of the first file, which relative names start from.
    folder: PathBuf,
    /// For `%c`.
    cluster: String,
    bytes: u64,
    files: usize,
    order: usize,
}

pub fn read(path: &Path) -> io::Result<Reader> {
    let mut reader = Reader { folder: path.parent().unwrap_or(path).to_owned(), ..Reader::default() };
    reader.file(path).map(|()| reader)
}

impl Reader {
    /// Where Slurm would look for another of its files, if there is one.
    pub fn beside(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|path| path.is_file())
    }

    /// The lines of another of Slurm's files in this grammar. One that cannot be read is listed.
    pub fn read_beside(&mut self, name: &str) -> Vec<Vec<Pair>> {
        if let Some(path) = self.beside(name)
            && let Err(error) = self.file(&path)
        {
            self.lose_file(&path, format!("it cannot be read: {error}"));
        }
        std::mem::take(&mut self.lines)
    }

    pub fn lose_file(&mut self, path: &Path, why: String) {
        self.order += 1;
        let location = Location { order: self.order, name: path.display().to_string().into() };
        self.note(Severity::Lost, &location, "the whole file", why);
    }

    fn file(&mut self, path: &Path) -> io::Result<()> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.open.contains(&identity) {
            return Err(io::Error::other(IncludeError::Loop));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(BYTES.saturating_sub(self.bytes) + 1).read_to_end(&mut bytes)?;
        self.bytes += bytes.len() as u64;
        self.files += 1;
        if self.bytes > BYTES || self.files > FILES || self.open.len() >= DEPTH {
            return Err(io::Error::other(IncludeError::TooMuch));
        }
        let bytes = crate::encoding::plain(bytes)?;
        self.open.push(identity);
        // A comment may be in any encoding. Elsewhere, what has the mark for a bad byte is listed and never used.
        let mut text = String::from_utf8_lossy(&bytes);
        if !text.contains('\n') {
            text = text.replace('\r', "\n").into();
        }
        let mut joined = String::new();
        let mut first = None;
        // The empty line at the end closes one that is left continued.
        for (number, line) in (1..).zip(text.lines().chain([""])) {
            let line = uncommented(line);
            let start = *first.get_or_insert(number);
            let continued = line.trim_end().strip_suffix('\\');
            joined.push_str(continued.unwrap_or(&line));
            if continued.is_none() {
                self.order += 1;
                let location = Location { order: self.order, name: format!("{}:{start}", path.display()).into() };
                self.line(std::mem::take(&mut joined).trim(), &location);
                first = None;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn note(&mut self, severity: Severity, location: &Location, what: &str, why: String) {
        self.notes.push(Note { severity, location: location.clone(), what: what.to_owned(), why });
    }

    fn line(&mut self, line: &str, location: &Location) {
        if let Some((word, name)) = line.split_once(char::is_whitespace)
            && word.eq_ignore_ascii_case("include")
        {
            return self.include(line, name.trim().trim_matches('"'), location);
        }
        match pairs(line, location).map(|pairs| self.without_bad_bytes(pairs)) {
            Some(pairs) if pairs.is_empty() => {}
            Some(pairs) => {
                if let Some(name) = pairs.iter().find(|pair| pair.is("ClusterName")) {
                    self.cluster = name.value.to_ascii_lowercase();
                }
                self.lines.push(pairs);
            }
            None => self.note(Severity::Lost, location, line, "it is not of the form Key=value".into()),
        }
    }

    /// Leaves out each value that was not UTF-8, and the whole line if that value names what the line is about.
    fn without_bad_bytes(&mut self, mut pairs: Vec<Pair>) -> Vec<Pair> {
        let is_bad = |pair: &Pair| pair.value.contains(char::REPLACEMENT_CHARACTER);
        let Some(head) = pairs.first().cloned().filter(|_| pairs.iter().any(is_bad)) else { return pairs };
        let is_partition = head.is("PartitionName") && !is_bad(&head);
        for pair in pairs.iter().filter(|pair| is_bad(pair)) {
            let closed = if is_partition { ", so the partition is left inactive" } else { "" };
            let why = format!("its value is not UTF-8{closed}; save the file in that encoding");
            self.note(Severity::Lost, &pair.location, &pair.key, why);
        }
        if is_bad(&head) && is_any(&head.key, &SUBJECTS) {
            return Vec::new();
        }
        pairs.retain(|pair| !is_bad(pair));
        // What was left out may be what keeps users out of it.
        if is_partition {
            pairs.push(Pair { key: "State".into(), value: "inactive".into(), location: head.location });
        }
        pairs
    }

    fn include(&mut self, line: &str, name: &str, location: &Location) {
        let named = self.folder.join(name.replace("%c", &self.cluster));
        // A site's files are often copied to another machine, where /etc/slurm does not have them.
        let beside = named.file_name().map(|name| self.folder.join(name)).filter(|path| path.exists());
        let paths = match beside.filter(|_| !named.exists()) {
            Some(path) => {
                let why = format!("there is no such file, so {} was read", path.display());
                self.note(Severity::Changed, location, line, why);
                vec![path]
            }
            None => matches(&named).unwrap_or_else(|| vec![named]),
        };
        for path in paths {
            if let Err(error) = self.file(&path) {
                self.note(Severity::Lost, location, line, format!("cannot read {}: {error}", path.display()));
            }
        }
    }
}

/// For a name whose last part has a `*`, in a folder that can be read.
fn matches(pattern: &Path) -> Option<Vec<PathBuf>> {
    let last = pattern.file_name()?.to_str().filter(|last| last.contains('*'))?;
    let wanted = crate::wildcards::compile([last]).ok()?;
    let folder = pattern.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let fits = |name: &str| !name.starts_with('.') && wanted.is_match(name);
    let entries = folder.read_dir().ok()?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(fits));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    Some(paths).filter(|paths| !paths.is_empty())
}

fn uncommented(line: &str) -> String {
    let mut kept = String::new();
    for letter in line.chars() {
        match letter {
            '#' if kept.ends_with('\\') => _ = kept.pop(),
            '#' => break,
            _ => {}
        }
        kept.push(letter);
    }
    kept
}

fn pairs(mut rest: &str, location: &Location) -> Option<Vec<Pair>> {
    let is_key = |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let mut pairs = Vec::new();
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=').filter(|(key, _)| is_key(key.trim_end()))?;
        let is_tight = key.trim_end() == key;
        let text = after.trim_start();
        let word = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (value, more) = match text.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            // `Feature= Weight=2` has an empty value.
            None if is_tight && text != after && word.0.split_once('=').is_some_and(|(key, _)| is_key(key)) => {
                ("", text)
            }
            None => word,
        };
        pairs.push(Pair { key: key.trim_end().to_owned(), value: value.to_owned(), location: location.clone() });
        rest = more.trim_start();
    }
    Some(pairs)
}
