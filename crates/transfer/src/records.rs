//! What the commands and `step` keep in the spool's chunks. The daemons never look inside.

use model::{BlobId, JobContext, Text};

/// What `step` leaves in its folder before a job's script starts, so that another can send the outputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScratchRecord {
    pub job: JobContext,
    /// The files at the top of the scratch folder, as the inputs left them.
    pub before: Vec<FileStamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileStamp {
    pub name: Text,
    pub inode: u64,
    pub size: u64,
    pub modified_seconds: i64,
    pub modified_nanoseconds: i64,
}

/// A folder on the submit host, by which a node tells whether it has the same one at that path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FolderIdentity {
    pub path: Text,
    pub inode: u64,
    /// The host whose own disk it is on. Absent on any other kind of file system.
    pub disk_of: Option<Text>,
}

/// Any number of bytes, in one of three ways.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub size: u64,
    pub inline: Option<Vec<u8>>,
    pub chunks: Vec<BlobId>,
    /// Holds the chunks' digests, end to end.
    pub index: Option<Box<Content>>,
}

/// A file, or with no content a folder. A folder comes before what is in it. There are no links.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileEntry {
    /// Relative.
    pub name: Text,
    pub mode: u32,
    pub content: Option<Content>,
    /// Of an input, in seconds.
    pub modified: Option<u64>,
    /// Of an output: the place, in the task's list of outputs, of the item that it came from.
    pub listed: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileList {
    pub entries: Vec<FileEntry>,
}

/// What a job's Transfer names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FilePlan {
    /// For %u.
    pub user_name: Text,
    /// What `--open-mode` said of standard output and error, if anything.
    pub append: bool,
    pub truncate: bool,
    /// For every task, where there are no pages.
    pub common: TaskFiles,
    pub pages: Vec<PlanPage>,
    pub umask: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanPage {
    /// The index of its first task.
    pub first: u32,
    /// Holds a TaskList.
    pub tasks: Content,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskList {
    pub tasks: Vec<TaskFiles>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words {
    pub words: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remap {
    pub from: Text,
    pub to: Text,
}

/// Paths are relative to the task's folder on the submit host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskFiles {
    pub index: u32,
    /// These five replace the job's, where they are present.
    pub work_dir: Option<Text>,
    pub arguments: Option<Words>,
    pub stdin: Option<Text>,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    /// Entries, each ended by a NUL, that are laid over the job's environment.
    pub environment: Vec<u8>,
    /// Runs in place of the script.
    pub executable: Option<Text>,
    /// Each holds a FileList.
    pub inputs: Vec<Content>,
    /// The names of the executable and of standard input in the scratch folder, where they are among the inputs.
    pub executable_input: Option<Text>,
    pub stdin_input: Option<Text>,
    /// Patterns, relative to the scratch folder. Absent: the files at its top that are new or changed.
    pub outputs: Option<Words>,
    /// Patterns.
    pub remaps: Vec<Remap>,
    pub log: Option<Text>,
    /// For IF_NEEDED: the task's folder, and those of its inputs.
    pub folders: Vec<FolderIdentity>,
}

/// Made on the node, and so believed only as far as the plan allows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outputs {
    pub stdout: Option<Content>,
    pub stderr: Option<Content>,
    pub entries: Vec<FileEntry>,
}
