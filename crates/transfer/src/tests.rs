use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use model::limits::CHUNK_BYTES;
use model::{BlobId, JobContext, JobId, Text, Transfer};

use crate::content::{self, Sink, Source};
use crate::outputs::{self, Snapshot};
use crate::pack::Packer;
use crate::paths::{self, Destination, RequestedOutputs};
use crate::plan::Task;
use crate::{Content, Error, Faults, FileEntry, FileList, FilePlan, Outputs, Remap, TaskFiles, Words, digest};

#[derive(Default)]
struct Memory(BTreeMap<BlobId, Vec<u8>>);

impl Sink for Memory {
    fn put(&mut self, chunk: &[u8]) -> Result<BlobId, Error> {
        assert!(chunk.len() <= CHUNK_BYTES);
        self.0.insert(digest(chunk), chunk.to_vec());
        Ok(digest(chunk))
    }
}

impl Source for Memory {
    fn get(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        self.0.get(id).cloned().ok_or(Error::Damaged("no such chunk"))
    }
}

struct Rig {
    root: PathBuf,
    spool: Memory,
    _folder: tempfile::TempDir,
}

fn texts(words: &[&str]) -> Vec<Text> {
    words.iter().map(|word| Text::from(*word)).collect()
}

fn remaps(pairs: &[(&str, &str)]) -> Vec<Remap> {
    pairs.iter().map(|(from, to)| Remap { from: (*from).into(), to: (*to).into() }).collect()
}

impl Rig {
    /// Each file holds its own path.
    fn with(files: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let rig = Self { root: folder.path().canonicalize().unwrap(), spool: Memory::default(), _folder: folder };
        for name in ["home", "scratch"] {
            fs::create_dir(rig.root.join(name)).unwrap();
        }
        for name in files {
            rig.write(name);
        }
        rig
    }

    fn write(&self, name: &str) {
        fs::create_dir_all(self.root.join(name).parent().unwrap()).unwrap();
        fs::write(self.root.join(name), name).unwrap();
    }

    fn task(&mut self, inputs: &[&str], files: TaskFiles) -> Result<Task, Error> {
        let mut common = files;
        for input in texts(inputs) {
            let mut packer = Packer::for_inputs(&mut self.spool);
            packer.add(&self.root.join("home"), &input)?;
            let list = FileList { entries: packer.entries };
            common.inputs.push(content::store_message(&mut self.spool, &list)?);
        }
        let root = content::root(&mut self.spool, &FilePlan { common, ..FilePlan::default() })?;
        let mut job = JobContext { id: JobId(7), ..JobContext::default() };
        job.spec.options.work_dir = self.root.join("home").into();
        job.spec.options.transfer = Some(Transfer { plan: self.spool.put(&root)?, ..Transfer::default() }.into());
        let task = Task::load(&mut self.spool, &job)?;
        task.fetch(&mut self.spool, &self.root.join("scratch"))?;
        Ok(task)
    }

    /// The faults on the node, and those on the submit host.
    fn bring_back(&mut self, task: &Task, before: &Snapshot) -> [String; 2] {
        let scratch = self.root.join("scratch");
        let mut faults = Faults::default();
        let root = outputs::collect(&mut self.spool, task, &scratch, before, &[None, None], &mut faults).unwrap();
        let root = self.spool.put(&root).unwrap();
        let delivered = outputs::deliver(&mut self.spool, task, &root, None).unwrap();
        [faults, delivered].map(|faults| faults.summary().unwrap_or_default())
    }

    /// `NAME=CONTENT` for each file beneath the folder.
    fn files(&self, folder: &str) -> Vec<String> {
        fn walk(top: &Path, path: &Path) -> Vec<String> {
            if path.is_dir() {
                return crate::pack::names(path).unwrap().iter().flat_map(|name| walk(top, &path.join(name))).collect();
            }
            vec![format!("{}={}", path.strip_prefix(top).unwrap().display(), fs::read_to_string(path).unwrap())]
        }
        walk(&self.root.join(folder), &self.root.join(folder))
    }
}

fn listing(outputs: &[&str]) -> TaskFiles {
    TaskFiles { outputs: Some(Words { words: texts(outputs) }), ..TaskFiles::default() }
}

#[test]
fn content_of_any_length_comes_back_and_equal_chunks_are_stored_once() {
    let rig = Rig::with(&[]);
    for (size, chunks) in [(0, 0), (256, 0), (257, 1), (CHUNK_BYTES, 1), (CHUNK_BYTES + 1, 2), (9 * CHUNK_BYTES, 2)] {
        let bytes = vec![7; size];
        let path = rig.root.join("copy");
        let mut spool = Memory::default();
        let stored = content::store(&mut spool, &mut &bytes[..], &path).unwrap();
        content::write(&mut spool, &stored, &mut fs::File::create(&path).unwrap(), &path).unwrap();
        assert!(fs::read(&path).unwrap() == bytes && spool.0.len() == chunks, "{size}");
        let short = Content { size: stored.size + 1, ..stored };
        assert!(content::write(&mut spool, &short, &mut fs::File::create(&path).unwrap(), &path).is_err());
    }
}

#[test]
fn an_input_lands_under_its_last_name_and_a_trailing_slash_means_a_folders_contents() {
    let mut rig = Rig::with(&["home/a/run", "home/whole/in/b", "home/parts/c", "far"]);
    symlink(rig.root.join("far"), rig.root.join("home/parts/link")).unwrap();
    let files = TaskFiles { executable_input: Some("run".into()), ..TaskFiles::default() };
    rig.task(&["a/run", "whole", "parts/"], files).unwrap();
    assert_eq!(rig.files("scratch"), ["c=home/parts/c", "link=far", "run=home/a/run", "whole/in/b=home/whole/in/b"]);
    assert!(!rig.root.join("scratch/link").is_symlink());
    assert_ne!(fs::metadata(rig.root.join("scratch/run")).unwrap().permissions().mode() & 0o100, 0);
}

#[test]
fn an_input_that_is_missing_a_pipe_or_a_loop_is_refused_by_name() {
    let mut rig = Rig::with(&["home/loop/a"]);
    symlink(".", rig.root.join("home/loop/again")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, rig.root.join("home/pipe"), rustix::fs::Mode::RWXU).unwrap();
    for (input, why) in [("no", "no: No such file"), ("pipe", "pipe is neither"), ("loop", "again is a link to a")] {
        let error = rig.task(&[input], TaskFiles::default()).err().unwrap().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn with_no_list_only_new_and_changed_files_at_the_top_come_back() {
    let mut rig = Rig::with(&["home/in/same", "home/in/changed", "secret"]);
    let task = rig.task(&["in/"], TaskFiles::default()).unwrap();
    let before = Snapshot::of(&rig.root.join("scratch")).unwrap();
    for name in ["scratch/changed", "scratch/new", "scratch/folder/deep"] {
        rig.write(name);
    }
    symlink(rig.root.join("secret"), rig.root.join("scratch/out")).unwrap();
    symlink("folder/deep", rig.root.join("scratch/within")).unwrap();
    fs::remove_dir_all(rig.root.join("home/in")).unwrap();
    assert_eq!(rig.bring_back(&task, &before), ["", ""]);
    assert_eq!(rig.files("home"), ["changed=scratch/changed", "new=scratch/new", "within=scratch/folder/deep"]);
}

#[test]
fn listed_outputs_are_remapped_and_one_that_is_missing_or_leads_out_does_not_stop_the_rest() {
    let mut rig = Rig::with(&["scratch/a/one", "scratch/b/two", "scratch/c/three", "scratch/7.log", "secret"]);
    symlink(rig.root.join("secret"), rig.root.join("scratch/out")).unwrap();
    let remaps = remaps(&[("a/one", "r/%j.one"), ("b", "r/b")]);
    let task = rig.task(&[], TaskFiles { remaps, ..listing(&["gone", "out", "a/one", "b", "c/", "%j.log"]) }).unwrap();
    let faults = "cannot read gone: No such file or directory; out is a link that leads out of the scratch folder";
    assert_eq!(rig.bring_back(&task, &Snapshot::default()), [faults, ""]);
    let expected = ["7.log=scratch/7.log", "r/7.one=scratch/a/one", "r/b/two=scratch/b/two", "three=scratch/c/three"];
    assert_eq!(rig.files("home"), expected);
}

#[test]
fn a_link_in_the_jobs_folder_is_replaced_or_refused_and_never_followed() {
    let mut rig = Rig::with(&["scratch/file", "scratch/folder/x", "outside/x"]);
    symlink(rig.root.join("outside/x"), rig.root.join("home/file")).unwrap();
    symlink(rig.root.join("outside"), rig.root.join("home/folder")).unwrap();
    let task = rig.task(&[], listing(&["file", "folder"])).unwrap();
    assert!(rig.bring_back(&task, &Snapshot::default())[1].contains("folder/x would have to go through a link"));
    assert_eq!(rig.files("outside"), ["x=outside/x"]);
    assert_eq!(fs::read_to_string(rig.root.join("home/file")).unwrap(), "scratch/file");
}

#[test]
fn no_name_that_a_node_returns_reaches_outside_the_jobs_folder_or_sets_a_special_bit() {
    let mut rig = Rig::with(&[]);
    let task = rig.task(&[], listing(&["./"])).unwrap();
    let absolute = rig.root.join("escaped").display().to_string();
    let content = Some(Content { size: 1, inline: Some(b"x".to_vec()), ..Content::default() });
    let entry =
        |name: &str| FileEntry { name: name.into(), mode: 0o6755, content: content.clone(), ..FileEntry::default() };
    let entries = ["../escaped", &absolute, "a/../../escaped", "", ".", "a//b", "a\0b", "fine"].map(entry).into();
    let root = content::root(&mut rig.spool, &Outputs { entries, ..Outputs::default() }).unwrap();
    let root = rig.spool.put(&root).unwrap();
    let faults = outputs::deliver(&mut rig.spool, &task, &root, None).unwrap().summary().unwrap();
    assert!(faults.starts_with("../escaped is not a name inside") && faults.ends_with("and 4 more"), "{faults}");
    assert_eq!(rig.files(""), ["home/fine=x"]);
    assert_eq!(fs::metadata(rig.root.join("home/fine")).unwrap().permissions().mode() & 0o7777, 0o755);
}

#[test]
fn only_what_was_asked_for_is_placed_and_the_longest_remap_wins() {
    let unlisted = RequestedOutputs { folder: "/home".into(), ..RequestedOutputs::default() };
    let file = |name: &str| FileEntry { name: name.into(), content: Some(Content::default()), ..FileEntry::default() };
    let folder = FileEntry { content: None, ..file("folder") };
    assert!(unlisted.destination(&file(".ssh/key")).is_err() && unlisted.destination(&folder).is_err());
    let listed = Some(texts(&["a/res", "rest"]));
    let remaps = remaps(&[("res", "/far"), ("res/x", "near")]);
    let requested = RequestedOutputs { listed, remaps, ..unlisted };
    let destination = |name: &str| requested.destination(&file(name)).ok();
    assert_eq!(destination("res/y/z"), Some(Destination::Beneath("/far".into(), "y/z".into())));
    assert_eq!(destination("res/x"), Some(Destination::Named("/home/near".into())));
    assert_eq!(destination("rest"), Some(Destination::Beneath("/home".into(), "rest".into())));
    assert_eq!([destination(".bashrc"), destination("res/../x")], [None, None]);
    assert!(texts(&["", "/a", "../a", "a/../b"]).iter().all(|item| paths::check_output(item).is_err()));
}

#[test]
fn outputs_of_one_name_are_told_apart_by_their_remaps() {
    let mut rig = Rig::with(&["scratch/a/r", "scratch/b/r", "scratch/r", "scratch/c/r", "scratch/x", "scratch/y"]);
    let remaps = remaps(&[("a/r", "first"), ("r", "top"), ("c/", "all"), ("x", "/dev/null"), ("y", "/dev/null")]);
    let task = rig.task(&[], TaskFiles { remaps, ..listing(&["a/r", "b/r", "r", "c/", "x", "y"]) }).unwrap();
    assert_eq!(rig.bring_back(&task, &Snapshot::default()), ["", ""]);
    assert_eq!(rig.files("home"), ["all/r=scratch/c/r", "first=scratch/a/r", "r=scratch/b/r", "top=scratch/r"]);
}

#[test]
fn no_output_is_written_over_another_and_a_folder_of_their_own_takes_them_all() {
    let mut rig = Rig::with(&["scratch/a/r", "scratch/b/r", "scratch/x", "scratch/y", "scratch/log", "said"]);
    let remaps = remaps(&[("x", "same"), ("y", "./same")]);
    let files = TaskFiles { remaps, stdout: Some("log".into()), ..listing(&["a/r", "b/r", "a/r", "x", "y", "log"]) };
    let task = rig.task(&[], files).unwrap();
    let scratch = rig.root.join("scratch");
    let streams = [Some(rig.root.join("said")), None];
    let root =
        outputs::collect(&mut rig.spool, &task, &scratch, &Snapshot::default(), &streams, &mut Faults::default());
    let root = rig.spool.put(&root.unwrap()).unwrap();
    let faults = outputs::deliver(&mut rig.spool, &task, &root, None).unwrap().summary().unwrap();
    assert_eq!(faults.matches("is the place of two outputs").count(), 3, "{faults}");
    assert_eq!(rig.files("home"), ["log=said", "r=scratch/a/r", "same=scratch/x"]);
    assert_eq!(outputs::deliver(&mut rig.spool, &task, &root, Some(&rig.root.join("saved"))).unwrap().summary(), None);
    let all = ["log=said", "log.2=scratch/log", "r=scratch/a/r", "r.2=scratch/b/r", "x=scratch/x", "y=scratch/y"];
    assert_eq!(rig.files("saved"), all);
}

#[test]
fn a_remap_that_can_match_no_output_is_known() {
    let may_match = |from: &str, listed: &[&str]| paths::may_match(&from.into(), Some(&texts(listed)));
    assert!(may_match("a/r", &["a/r"]) && may_match("r/x", &["a/r"]) && may_match("x", &["a/"]));
    assert!(may_match("7.log", &["%j.log"]) && paths::may_match(&"r".into(), None));
    assert!(!may_match("x", &["r"]) && !may_match("r", &[]) && !paths::may_match(&"a/r".into(), None));
}
