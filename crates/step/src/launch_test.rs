//! `stokehold-step --trial FOLDER [CGROUP]`: does what each launch needs of the node, for no user and on no orders.
//!
//! Compute asks for this after a launch has failed, to learn whether the node is at fault. The report is two lines
//! on descriptor 3, which are empty if all is well: why no job can be launched, and why none with inputs can.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Doing, Error};
use crate::files;
use crate::paths::StepPaths;
use crate::program::c_string;
use crate::sys::{self, Failure};

pub const FLAG: &str = "--trial";

/// A node needs some of each to spare, or it would pass this and fail the next job.
const DESCRIPTORS: usize = 16;
const INODES: u64 = 16;

/// The free space that a node must have.
struct Room {
    bytes: u64,
    /// On a small file system, one part in so many is enough.
    or_one_part_in: u64,
}

const FOR_ANY_JOB: Room = Room { bytes: 64 << 20, or_one_part_in: 20 };
/// No job is likely to have more inputs than the default quota allows.
const FOR_INPUTS: Room = Room { bytes: 20 << 30, or_one_part_in: 8 };

pub fn main(paths: &StepPaths, mut report: File) -> Result<(), Error> {
    let outcomes = [launch(paths), check_room(&paths.folder, FOR_INPUTS)];
    let [fault, shortage] = outcomes.map(|outcome| outcome.err().map(|error| error.to_string()).unwrap_or_default());
    Ok(report.write_all(format!("{fault}\n{shortage}\n").as_bytes())?)
}

fn launch(paths: &StepPaths) -> Result<(), Error> {
    check_room(&paths.folder, FOR_ANY_JOB)?;
    let open = |_| File::open("/dev/null").doing("open a file");
    let files = (0..DESCRIPTORS).map(open).collect::<Result<Vec<_>, _>>()?;
    let cgroup = paths.cgroup.as_ref().map(File::open).transpose().doing("open a cgroup")?;
    let script = files::write_script(&paths.folder, b"#!/bin/sh\n")?;
    let program = c_string(script.as_os_str().as_bytes());
    let spawned = sys::spawn(&sys::Child {
        cgroup: cgroup.as_ref().map(AsFd::as_fd),
        ..sys::Child::new(&program, std::slice::from_ref(&program), &[], [files[0].as_fd(); 3])
    });
    let (_, outcome) = spawned.doing("start a task")?;
    match outcome.wait() {
        Some(Failure::Setup(error) | Failure::Exec(error)) => {
            Err(error).doing(format_args!("run the script {}", script.display()))
        }
        None => Ok(()),
    }
}

/// By what is left for users, as blocks may be reserved for root. A total of 0 means that there is no fixed number.
fn check_room(folder: &Path, needed: Room) -> Result<(), Error> {
    let work = folder.parent().unwrap_or(folder).display();
    let room = rustix::fs::statvfs(folder).doing(format_args!("measure {work}"))?;
    let free = room.f_bavail.saturating_mul(room.f_frsize);
    let total = room.f_blocks.saturating_mul(room.f_frsize);
    let left = if free < needed.bytes.min(total / needed.or_one_part_in) {
        format!("{} KiB", free >> 10)
    } else if room.f_files > 0 && room.f_favail < INODES {
        format!("{} inodes", room.f_favail)
    } else {
        return Ok(());
    };
    Err(io::Error::from_raw_os_error(libc::ENOSPC)).doing(format_args!("write in {work}, which has {left} free"))
}
