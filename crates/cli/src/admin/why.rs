//! `stokehold why JOB`: prints why a job waits or how it ended.

use std::io::{self, Write};

use api::Client;
use api::why::{self, WhyError};
use model::Selector;

use crate::error::say;
use crate::{Error, Failure, times};

impl Failure for WhyError {}

pub fn main(asked: &Selector) -> Result<u8, Error> {
    let answer = why::ask(&mut Client::default(), asked, times::show)?;
    if let Some(error) = answer.accounts_error {
        say("stokehold", format!("warning: tasks that ended long ago are left out: {error}"));
    }
    writeln!(io::stdout(), "{}", answer.lines.join("\n"))?;
    Ok(0)
}
