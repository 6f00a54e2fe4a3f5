//! How a job or a step lies on nodes that have been chosen for it to try. Nothing here knows of the cluster.

mod description;
mod inventory;
mod shape;

pub use description::{counted, request_in_words};
pub use inventory::FreeInventory;
pub use shape::{Shape, most_tasks_for_devices};
