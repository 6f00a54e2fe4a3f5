//! The bounds on input. Each is well above real use, and a refusal names the one that was passed.

const MIB: usize = 1 << 20;

/// A batch script.
pub const SCRIPT_BYTES: usize = 16 * MIB;
/// A job's or step's environment.
pub const ENVIRONMENT_BYTES: usize = 8 * MIB;
/// A step's command line and options.
pub const INVOCATION_BYTES: usize = 4 * MIB;
/// Everything else in a job's description: its name, paths, arguments, comment, node lists and dependency.
pub const SPEC_BYTES: usize = 2 * MIB;
/// A job's record with its running steps. A step that would take it past this waits for others to end.
pub const RECORD_BYTES: usize = 8 * MIB;
/// One message on any socket: a record and the largest script, environment and invocation.
pub const FRAME_BYTES: usize = 40 * MIB;
/// One piece of a file that is transferred.
pub const CHUNK_BYTES: usize = MIB;
/// A job's or step's name, and a node's reason.
pub const NAME_BYTES: usize = 1024;
/// What is kept of a submitting command line. A longer one is cut, as it only serves as a record.
pub const SUBMIT_LINE_BYTES: usize = 16 << 10;
/// One user's crontab, its entries, and all users' crontabs together.
pub const CRONTAB_BYTES: usize = 64 << 10;
pub const CRONTAB_ENTRIES: usize = 100;
pub const ALL_CRONTABS_BYTES: usize = 8 * MIB;
/// The tasks of one array.
pub const ARRAY_TASKS: u64 = 4_000_000;
/// An array's highest index.
pub const ARRAY_INDEX: u32 = 2_000_000_000;
/// The names that a host list expands to.
pub const HOSTS: usize = 200_000;
/// One host's name.
pub const HOST_NAME_BYTES: usize = 255;
/// The jobs that one dependency names.
pub const DEPENDENCY_TERMS: usize = 50_000;
/// The jobs that a dependency with `aftercorr` names. Each task has a verdict of its own on every one.
pub const PAIRED_DEPENDENCY_TERMS: usize = 100;
/// The components of one heterogeneous job or step, as in Slurm.
pub const COMPONENTS: usize = 128;
/// The tasks of one job or step.
pub const TASKS: u32 = 4_000_000;
/// The CPUs, or the devices of one generic resource, on one node.
pub const NODE_UNITS: u32 = 65_536;
/// The devices of one node that have files, nearest cores or links.
pub const DESCRIBED_DEVICES: usize = 1024;
/// The parentheses inside one another in a constraint.
pub const CONSTRAINT_DEPTH: usize = 32;
/// The choices that a constraint's brackets make, and its counts.
pub const CONSTRAINT_CHOICES: usize = 256;
pub const CONSTRAINT_COUNTS: usize = 16;
/// A time limit: a hundred years.
pub const TIME_LIMIT_SECONDS: u64 = 100 * 365 * 86_400;
/// A size: an exbibyte.
pub const MEGABYTES: u64 = 1 << 40;
/// How far `--nice` may go either way, as in Slurm.
pub const NICE: i32 = 2_147_483_645;
/// The X11 connections of one step on one node.
pub const X11_CONNECTIONS: usize = 128;
/// `--retry`.
pub const RETRIES: u32 = 1000;
/// `--retry-mem` and `--retry-time`.
pub const RETRY_FACTOR: u32 = 100;
/// The nodes that are replaced in one attempt of a job.
pub const REPLACED_NODES: usize = 1000;
/// How long a job keeps its other nodes while it waits for a replacement. Two that wait for each other's must not wait
/// for ever.
pub const REPLACEMENT_WAIT_SECONDS: u64 = 3600;
/// The signals of one job that its nodes have yet to take.
pub const WAITING_SIGNALS: usize = 256;
/// A message from `scontrol notify`.
pub const MESSAGE_BYTES: usize = 4096;
/// The commands of one user that write files on a node at once, and likewise those that read. One more waits.
pub const NODE_FILE_CONNECTIONS: usize = 32;
/// The jobs that an order's answer lists as refused, and as reached.
pub const LISTED_JOBS: usize = 1000;
/// The tasks of an array that differ in more than their numbers.
pub const DESCRIBED_TASKS: u64 = 1_000_000;
/// Of nodes' events, or of reservations, in one answer from the accounts.
pub const HISTORY_RECORDS: usize = 10_000;
/// All of the settings that the journal keeps.
pub const SETTINGS_BYTES: usize = 4 * MIB;
/// The rotations of the CA that a host may sleep through, and still come back by itself.
pub const MISSED_ROTATIONS: usize = 5;
/// The life of a certificate that a daemon makes itself, as it has the CA on its host.
pub const OWN_CERTIFICATE_SECONDS: u32 = 30 * 86_400;
/// For one call of the site's `job_submit.lua`.
pub const RULE_MEMORY_BYTES: usize = 64 * MIB;
pub const RULE_SECONDS: u64 = 1;
