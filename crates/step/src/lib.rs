//! One step on one node, as the user: opens the files, starts the tasks, relays streams and signals, and serves PMI.
//!
//! It outlives the daemons, and is trusted by none of them. It starts once per job, so it is one thread around `poll`,
//! and a short job that succeeds costs it no name look-up, time zone, scan of `/proc` or sleep.

mod accounting;
mod binding;
mod broadcast;
mod command_line;
mod container;
mod error;
mod files;
mod gpu_watch;
mod job_tmp;
mod launch_test;
mod link;
mod local_step;
mod login;
mod meter;
mod node_files;
mod paths;
mod pmi;
mod pmix;
mod proc_stat;
mod process_tree;
mod program;
mod relay;
mod running;
mod site_program;
mod succession;
mod supervisor;
mod sys;
mod task_launcher;
mod transfer;
mod x11;

pub use command_line::main;
