//! Whether an output file keeps what it has. Unless told otherwise, a job replaces what an earlier job wrote, and never
//! what it wrote itself, in an earlier attempt or in another task of its array.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use backon::{BlockingRetryable, ConstantBuilder};
use model::grammar::pattern;
use model::{JobContext, JobId, JobIdentity, Text, Time};
use rustix::fs::{FlockOperation, OFlags, Timespec, Timestamps, UTIME_NOW, XattrFlags};
use rustix::io::Errno;

/// The extended attribute that names the job for which a file was last emptied: its id, and when it was submitted.
const MARK_ATTRIBUTE: &str = "user.stokehold.job";
/// How long a task waits for another to empty their file. A lock that is held for longer is some other program's.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_INTERVAL: Duration = Duration::from_millis(5);
/// Room for coarse times, and for clocks that disagree.
const SLACK_SECONDS: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    Append,
    Truncate,
    /// Truncates, and leaves the job's mark for its later attempts.
    TruncateAndMark(Writer),
    /// Truncates only if no other task or attempt of the job has opened the file.
    TruncateOnce(Writer),
}

/// What tells one job's output from an earlier job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer {
    /// The array's id, or else the job's.
    id: JobId,
    /// A requeue renews it.
    submitted: Time,
    started: Time,
    is_requeued: bool,
}

impl OpenMode {
    /// For the file that `name`, a pattern, gives a job or one of its steps. `append` is what `--open-mode` said.
    pub fn of(append: Option<bool>, job: &JobContext, name: &Text) -> Self {
        let started = job.started.unwrap_or(job.submitted);
        let writer = Writer { id: job.family(), submitted: job.submitted, started, is_requeued: job.attempt > 0 };
        let is_shared_by_tasks = job.array.is_some() && !pattern::uses(name, b"ajJ");
        let has_earlier_attempts = writer.is_requeued && !pattern::uses(name, b"r");
        // The output of an earlier attempt may not have come back, and then the file is still another job's.
        let travels = job.spec.options.transfer.is_some();
        match append {
            Some(true) => Self::Append,
            Some(false) => Self::Truncate,
            None if is_shared_by_tasks || (has_earlier_attempts && travels) => Self::TruncateOnce(writer),
            None if has_earlier_attempts => Self::Append,
            None if travels => Self::TruncateAndMark(writer),
            None => Self::Truncate,
        }
    }

    /// Makes the file's folder if need be. Writes always go to the file's end, as others may share it.
    pub fn open(self, path: &Path) -> io::Result<File> {
        let truncates = matches!(self, Self::Truncate | Self::TruncateAndMark(_));
        let flags = if truncates { OFlags::TRUNC | OFlags::NOCTTY } else { OFlags::NOCTTY };
        let open = || File::options().append(true).create(true).custom_flags(flags.bits() as i32).open(path);
        let file = match (open(), path.parent()) {
            (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(folder).and_then(|()| open())?
            }
            (opened, _) => opened?,
        };
        match self {
            // Without the mark, a later attempt appends.
            Self::TruncateAndMark(writer) => _ = writer.mark(&file),
            Self::TruncateOnce(writer) if file.metadata()?.is_file() => writer.truncate_once(&file)?,
            _ => {}
        }
        Ok(file)
    }
}

impl Writer {
    /// Tasks may come here at the same moment, on different nodes. Where in doubt, the file keeps what it has.
    fn truncate_once(self, file: &File) -> io::Result<()> {
        if self.has_marked(file) {
            return Ok(());
        }
        if !lock(file) {
            let _ = self.mark(file);
            return Ok(());
        }
        let emptied = self.truncate_unless_marked(file);
        // The job's processes inherit the descriptor, so it is not closed here.
        rustix::fs::flock(file, FlockOperation::Unlock)?;
        emptied
    }

    fn truncate_unless_marked(self, file: &File) -> io::Result<()> {
        if self.has_marked(file) {
            return Ok(());
        }
        // Whoever sees the mark writes at once, so it is set last. An empty one shows whether it can be set at all.
        if rustix::fs::fsetxattr(file, MARK_ATTRIBUTE, b"", XattrFlags::empty()).is_ok() {
            file.set_len(0)?;
            return Ok(self.mark(file)?);
        }
        if self.is_newer_than(file).unwrap_or(false) {
            file.set_len(0)?;
        }
        Ok(())
    }

    fn mark(self, file: &File) -> Result<(), Errno> {
        let mark = format!("{} {}", self.id.0, self.submitted.0);
        rustix::fs::fsetxattr(file, MARK_ATTRIBUTE, mark.as_bytes(), XattrFlags::empty())
    }

    /// A later job's mark counts too, or two arrays that share a file would go on emptying it.
    fn has_marked(self, file: &File) -> bool {
        let read = || {
            let mut mark = [0; 64];
            let length = rustix::fs::fgetxattr(file, MARK_ATTRIBUTE, &mut mark[..]).ok()?;
            let (id, submitted) = std::str::from_utf8(&mark[..length]).ok()?.split_once(' ')?;
            Some((JobId(id.parse().ok()?), Time(submitted.parse().ok()?)))
        };
        // Ids start again on a new cluster, so the time decides wherever it is still the array's own.
        read().is_some_and(|(id, submitted)| submitted >= self.submitted || (self.is_requeued && id >= self.id))
    }

    /// For a file system with no extended attributes: whether the file was last written well before the job was
    /// submitted. It is touched, to measure its age by the file server's clock, and so is recent for the other tasks.
    fn is_newer_than(self, file: &File) -> io::Result<bool> {
        let written = file.metadata()?.modified()?;
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now })?;
        let age = file.metadata()?.modified()?.duration_since(written).unwrap_or_default();
        let own_age = Time::from(SystemTime::now()).max(self.started).seconds_since(self.submitted);
        Ok(!self.is_requeued && age.as_secs() > own_age.saturating_add(SLACK_SECONDS))
    }
}

/// False if the file system has no locks, or some other program keeps this one.
fn lock(file: &File) -> bool {
    let began = Instant::now();
    let try_lock = || rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive);
    try_lock
        .retry(ConstantBuilder::new().with_delay(LOCK_INTERVAL).without_max_times())
        .when(|error| *error == Errno::WOULDBLOCK && began.elapsed() < LOCK_TIMEOUT)
        .call()
        .is_ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use model::ArrayPart;

    use super::*;

    fn job(id: u64, attempt: u32, is_array: bool) -> JobContext {
        let array = is_array.then(|| ArrayPart { id: JobId(id), ..ArrayPart::default() });
        JobContext { id: JobId(id), attempt, array, submitted: SystemTime::now().into(), ..JobContext::default() }
    }

    fn write(job: &JobContext, append: Option<bool>, path: &Path, text: &str) {
        OpenMode::of(append, job, &"out".into()).open(path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[test]
    fn a_name_that_differs_by_task_or_attempt_is_truncated() {
        let mode = |job: JobContext, name: &str| OpenMode::of(None, &job, &name.into());
        for name in ["%A_%3a", "%j", "%J"] {
            assert_eq!(mode(job(1, 0, true), name), OpenMode::Truncate, "{name}");
            assert_eq!(mode(job(1, 1, true), name), OpenMode::Append, "{name}");
        }
        for name in ["%A", "%x.%N", "%b", "%%a", "\\%a"] {
            assert!(matches!(mode(job(1, 0, true), name), OpenMode::TruncateOnce(_)), "{name}");
        }
        assert_eq!(mode(job(1, 1, false), "out.%r"), OpenMode::Truncate);
        assert_eq!(OpenMode::of(Some(false), &job(1, 1, true), &"out".into()), OpenMode::Truncate);
    }

    #[test]
    fn tasks_that_start_together_drop_an_earlier_jobs_lines_and_none_of_their_own() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        for round in 1..=20 {
            // Long ago, so that it holds without extended attributes too.
            fs::write(&path, "stale").unwrap();
            File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            let mut array = job(round, 0, true);
            array.submitted = array.submitted.plus_seconds(round);
            std::thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| write(&array, None, &path, "x"));
                }
            });
            write(&JobContext { attempt: 1, submitted: array.submitted.plus_seconds(9), ..array }, None, &path, "y");
            assert_eq!(fs::read_to_string(&path).unwrap(), "xxxxxxxxy");
        }
    }

    #[test]
    fn without_marks_only_a_file_well_older_than_the_job_is_an_earlier_jobs() {
        let is_left_over = |job: JobContext, seconds| {
            let OpenMode::TruncateOnce(writer) = OpenMode::of(None, &job, &"out".into()) else { panic!("not shared") };
            let file = tempfile::tempfile().unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
            [(); 2].map(|()| writer.is_newer_than(&file).unwrap())
        };
        assert_eq!(is_left_over(job(1, 0, true), 600), [true, false]);
        assert_eq!(is_left_over(job(1, 0, true), 10), [false, false]);
        assert_eq!(is_left_over(job(1, 1, true), 600), [false, false]);
    }
}
