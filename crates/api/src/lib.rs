//! What users may ask of a Stokehold cluster and see of it, and a [`Client`] that asks.
//!
//! The Slurm commands, the HTCondor commands and `stokehold` itself are front ends on this crate, and a tool of your
//! own can be another. It talks to the gateway on the local host, which learns from the kernel who is asking, so a
//! program can do and see exactly what its user could with the commands. There is no async runtime and no TLS here.
//!
//! # Example
//!
//! Submit a script, wait for it, and see how it ended:
//!
//! ```no_run
#![doc = include_str!("../examples/submit.rs")]
//! ```
//!
//! It is `examples/submit.rs`. To run it on a cluster of your own:
//!
//! ```text
//! cargo build --example submit && stokehold dev -- target/debug/examples/submit
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | describe a job | [`JobRequest`], [`Script`], [`Submit::batch`] |
//! | take those steps one by one | [`resources`], [`submitter`], [`export`], [`mail`], [`ScriptText`] |
//! | submit, list, cancel or wait | [`Client::submit`], [`Client::jobs`], [`Client::order`], [`Client::wait`] |
//! | read a job | [`JobView`], and [`QueuedJob`] for why it waits |
//! | say in words why a job waits or how it ended | [`why`] |
//! | read a node or a partition | [`nodes`], [`partitions`] |
//! | read past jobs | [`Client::accounts`], [`Window`] |
//! | size a request by past runs | [`sizing`] |
//! | tell failures apart | [`Error`], and [`model::RefusalKind`] for the controller's reasons |

mod accounts;
mod audit;
mod batch;
mod calls;
mod client;
mod cluster;
mod cost;
mod crontab;
mod encoding;
mod error;
pub mod export;
mod files;
mod health;
mod jobs;
pub mod mail;
mod members;
pub mod names;
mod node_files;
pub mod nodes;
pub mod partitions;
mod queue;
mod request;
pub mod resources;
mod script;
mod settings;
pub mod sizing;
mod statistics;
mod steps;
pub mod submitter;
pub mod text;
mod view;
pub mod why;
mod window;

pub use accounts::*;
pub use audit::*;
pub use batch::*;
pub use client::*;
pub use cluster::*;
pub use cost::*;
pub use crontab::*;
pub use error::Error;
pub use files::*;
pub use health::*;
pub use jobs::*;
pub use members::*;
#[doc(no_inline)]
pub use model;
pub use model::JobRequest;
pub use node_files::*;
pub use proto::invitation::to_word as invitation_word;
pub use request::*;
pub use script::*;
pub use settings::*;
pub use statistics::*;
pub use steps::*;
pub use view::*;
pub use window::*;
