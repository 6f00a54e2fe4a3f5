//! What srun and `step` share about a step's streams.

mod route;

pub use route::Route;
