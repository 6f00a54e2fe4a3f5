//! The daemon that owns the queue. It decides, commits, and only then acts. It knows users by number, and never
//! touches a path of theirs.
//!
//! One task, the commit loop, owns the state and the journal. In the order in which a request meets them:
//!
//! | Module | Its job |
//! |---|---|
//! | `links` | A task for each connected daemon, which turns frames into the loop's `input` |
//! | `commit_loop` | Takes what has arrived, decides, commits, and replies |
//! | `requests`, `queries` | Users' requests that change something, and those that do not |
//! | `decider` | Runs the scheduler, and stages its facts in the `durable_state`, with their `audit` |
//! | `consumers` | Do what follows from the facts: launches, signals, mail, power, file transfer, accounting |
//! | `snapshot` | Saves the `replica` of the state, in short steps between commits |
//! | `term` | Runs all of that for as long as this controller leads. Until then, `standby` follows the journal. |

mod audit;
mod blobs;
mod call;
mod clock;
mod commit_loop;
mod compute_links;
mod consumers;
mod decider;
mod durable_state;
mod error;
mod gpu_reports;
mod handover;
mod input;
mod links;
pub mod metrics;
mod queries;
mod quota;
mod refusals;
mod registration;
mod replica;
mod replies;
mod requests;
pub mod restore;
mod settings;
mod snapshot;
pub mod spool_folders;
mod standby;
mod term;
mod time_zone;
mod views;
mod watermark;

pub use error::Error;
pub use settings::Options;
pub use term::run;
