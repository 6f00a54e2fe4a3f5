//! `sbatch`: submits a script.

use std::io::{self, Write};

use model::{JobId, JobState, Text};
use wire::r#await::Until;
use wire::client::Client;

use crate::command::Command;
use crate::submit::reader::Reader;
use crate::submit::script::Script;
use crate::submit::{Front, context, job, table, watch};
use crate::{Error, Failure, transfer};

/// What `sbatch` refuses itself, or fails at once the job is submitted.
#[derive(Debug, thiserror::Error)]
pub enum SbatchError {
    #[error("Script arguments not permitted with --wrap option: {stray}; put the whole command in quotes")]
    WrapWithScript { stray: Text },
    #[error("job {id} was submitted, but its id could not be printed: {cause}")]
    IdNotPrinted { id: JobId, cause: io::Error },
    #[error("job {id} was submitted, but the wait for it failed: {cause}")]
    WaitFailed { id: JobId, cause: Error },
}

impl Failure for SbatchError {}

pub const COMMAND: Command = Command {
    name: "sbatch",
    about: "Submit a script to run as a job",
    usage: "[OPTIONS] [SCRIPT [ARGUMENTS]]",
    options: || table::rows(Front::Sbatch),
    lists: Vec::new,
    main: |words| Front::Sbatch.conclude(main(words)),
};

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let (table, submit_line) = (table::of(Front::Sbatch), context::submit_line(Front::Sbatch, &words));
    let (mut reader, operands) = Reader::new(Front::Sbatch, &table, words)?;
    let wrap = reader.given("wrap").cloned();
    let (script, name, command) = match (&wrap, operands.first()) {
        (Some(_), Some(stray)) => {
            return Err(SbatchError::WrapWithScript { stray: stray.clone() }.into());
        }
        (Some(command), None) => (Script::wrapping(command), "wrap".into(), None),
        (None, None) => (Script::from_stdin(reader.warnings())?, "sbatch".into(), None),
        (None, Some(file)) => {
            let (script, path) = Script::from_file(file, reader.warnings())?;
            (script, context::name_after(file), Some(context::absolute(&path.into())?))
        }
    };
    reader.read_directives(&script)?;
    let mut options = reader.finish(false, |_, _| false)?;
    if options.wrap != wrap {
        options.warn("--wrap has no effect in a directive: the script itself is run");
    }
    options.settle()?;

    // Missing folders are made, so nothing else would tell of this mistake.
    for file in [options.invocation.stdout.clone(), options.invocation.stderr.clone()].into_iter().flatten() {
        if file.0.windows(2).any(|pair| pair[0] == b'$' && (pair[1] == b'{' || pair[1].is_ascii_alphabetic())) {
            options.warn(format!("{file} is taken as written: variables are not expanded, but ~, %u, %x and %j are"));
        }
    }

    // A batch job's files are in its record, where they can be shown and updated.
    let (spec, invocation) = (&mut options.job, &mut options.invocation);
    let file = |name: Text| if name.0.eq_ignore_ascii_case(b"none") { "/dev/null".into() } else { name };
    [spec.stdin, spec.stdout, spec.stderr] =
        [&mut invocation.stdin, &mut invocation.stdout, &mut invocation.stderr].map(|name| name.take().map(file));
    (spec.command, spec.submit_line) = (command, Some(submit_line));
    spec.arguments = operands.into_iter().skip(1).collect();

    let (parcel, mut client) = (options.pack(Some(script.bytes))?, Client::default());
    let files = std::mem::take(&mut options.transfer).request()?;
    files.iter().filter_map(transfer::Request::warning).for_each(|why| options.warn(why));
    let mut submit = job::describe(&mut client, &mut options, name, Some(parcel))?;
    if options.test_only {
        return job::forecast(&mut client, &options, submit);
    }
    files.iter().try_for_each(|files| transfer::attach(&mut submit, files))?;
    let spooled = submit.spec.transfer.clone();
    let submitted = job::submit(&mut client, &options, submit)
        .inspect_err(|error| error.refusal().and(spooled.as_deref()).into_iter().for_each(transfer::discard))?;
    let (id, cluster) = (submitted.job, options.clusters.as_ref().map(|_| &submitted.cluster));
    let line = match (options.parsable, cluster) {
        (true, None) => format!("{id}\n"),
        (true, Some(cluster)) => format!("{id};{cluster}\n"),
        (false, _) if options.quiet => String::new(),
        (false, None) => format!("Submitted batch job {id}\n"),
        (false, Some(cluster)) => format!("Submitted batch job {id} on cluster {cluster}\n"),
    };
    let unheard = |error| Error::from(SbatchError::IdNotPrinted { id, cause: error });
    std::io::stdout().write_all(line.as_bytes()).map_err(unheard)?;
    if !options.wait {
        return Ok(0);
    }
    let ended = watch::wait(client, watch::until(id, Until::Over))
        .map_err(|error| SbatchError::WaitFailed { id, cause: error })?;
    let fault = ended.job.shipment.and_then(|shipment| shipment.fault);
    fault.iter().for_each(|fault| options.tell(format_args!("error: not all of the output has come back: {fault}")));
    Ok(match ended.job.ending {
        Some(ending) if ending.exit.code != 0 => ending.exit.code.try_into().unwrap_or(u8::MAX),
        Some(ending) if ending.state == JobState::Completed && fault.is_none() => 0,
        _ => 1,
    })
}
