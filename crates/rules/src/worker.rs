//! The sandbox in a process of its own, which takes a call and gives its outcome as a line of JSON each.

use std::io::{self, BufRead, Write};

use crate::call::{Call, Fault, Outcome};
use crate::sandbox;

/// With this argument, the controller's executable must call [`serve`].
pub const VERB: &str = "job-rules";

/// Until its input ends. An empty line says that it is ready.
pub fn serve() -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out)?;
    for line in io::stdin().lock().lines() {
        let outcome = sandbox::run(&serde_json::from_str(&line?)?);
        writeln!(out, "{}", serde_json::to_string(&outcome)?)?;
    }
    Ok(())
}

pub fn question(call: &Call) -> io::Result<String> {
    Ok(serde_json::to_string(call)? + "\n")
}

pub fn read_answer(line: &str) -> io::Result<Result<Outcome, Fault>> {
    Ok(serde_json::from_str(line)?)
}
