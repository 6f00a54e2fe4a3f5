//! The scheduler, as pure functions: [`decide`] turns a command into facts, and [`apply`] changes the state by one.
//!
//! There is no clock, socket, SQL or unordered iteration here, so the controller, a simulator and the property tests
//! run the same code, and the same facts always give the same state.

mod decide;
mod dependency;
mod fit;
mod limits;
mod outlook;
pub mod replay;
mod room;
mod state;
mod tres;
mod view;

pub use decide::{Answer, Command, Decision, Progress, Report, StepOrder, Submission, decide};
pub use state::{Place, State, apply};
pub use view::{Viewer, node_view, node_view_at, standings};
