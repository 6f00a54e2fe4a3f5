//! How this crate's types are encoded. The schema is in `crates/proto/proto`.

use proto::{Convert, DecodeError, message, schema};

use crate::{
    Content, FileEntry, FileList, FilePlan, FileStamp, FolderIdentity, Outputs, PlanPage, Remap, ScratchRecord,
    TaskFiles, TaskList, Words,
};

message!(ScratchRecord { job, before });
message!(FileStamp { name, inode, size, modified_seconds, modified_nanoseconds });
message!(FolderIdentity { path, inode, disk_of });
message!(FileEntry { name, mode, content, modified, listed });
message!(FileList { entries });
message!(FilePlan { user_name, append, truncate, common, pages, umask });
message!(PlanPage { first, tasks });
message!(TaskList { tasks });
message!(Words { words });
message!(Remap { from, to });
message!(TaskFiles {
    index,
    work_dir,
    arguments,
    stdin,
    stdout,
    stderr,
    environment,
    executable,
    inputs,
    executable_input,
    stdin_input,
    outputs,
    remaps,
    log,
    folders
});
message!(Outputs { stdout, stderr, entries });

/// By hand, as it holds itself, and so is boxed in the generated type too.
impl Convert for Content {
    type Encoded = schema::Content;

    fn to_encoded(&self) -> Self::Encoded {
        let index = self.index.to_encoded().map(Box::new);
        schema::Content { size: self.size, inline: self.inline.clone(), chunks: self.chunks.to_encoded(), index }
    }

    fn from_encoded(content: Self::Encoded) -> Result<Self, DecodeError> {
        let chunks = Convert::from_encoded(content.chunks)?;
        let index = Convert::from_encoded(content.index.map(|index| *index))?;
        Ok(Self { size: content.size, inline: content.inline, chunks, index })
    }
}

impl proto::Message for Content {}
