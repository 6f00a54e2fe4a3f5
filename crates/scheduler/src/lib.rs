//! The scheduler, as pure functions: [`decide`] turns a command into facts, and [`apply`] changes the state by one.
//!
//! There is no clock, socket, SQL or unordered iteration here, so the controller, a simulator and the property tests
//! run the same code, and the same facts always give the same state.
//!
//! A module uses only those on the lines above its own.
//!
//! | Modules | What they hold |
//! |---|---|
//! | `index` | Entering a record in a set or a sum, and taking it out again |
//! | `tres`, `layout` | Trackable resources; a job's shape, and how it lies on given nodes |
//! | `accounting`, `nodes` | Associations and their usage; what is free on each node |
//! | `priority` | A job's priority |
//! | `queue` | The jobs that could start, in order |
//! | `state` | All of those together, and `apply` |
//! | `limits` | The limits of associations and QOS |
//! | `placement` | The one function that finds a job its nodes, or says why there are none |
//! | `backfill`, `preemption`, `power` | Promised starts; which jobs make way; which nodes wake |
//! | `replacement` | Which node takes the place of one that a running job has lost |
//! | `cycle` | The planning cycle, which goes down the queue with all of those |
//! | `decide` | Commands, one file for each verb |
//! | `view`, `simulator` | Pending reasons and expected starts; the simulator |

mod accounting;
mod backfill;
mod cycle;
mod decide;
mod index;
mod layout;
mod limits;
mod nodes;
mod placement;
mod power;
mod preemption;
mod priority;
mod queue;
mod replacement;
pub mod simulator;
mod state;
mod tres;
mod view;

pub use decide::{
    Answer, Command, Decision, GpuIdleness, NewCrontab, Progress, Report, StepOrder, Submission, decide,
    reservation_is_for,
};

pub use state::{Kept, Restoration, State, apply};
pub use view::{Viewer, fair_shares, node_view, node_view_at, tallies};
