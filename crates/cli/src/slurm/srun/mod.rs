//! `srun`: runs tasks as a step of the job that it is in, or of a job of its own.

mod applications;
mod broadcast;
mod enclosing;
mod error;
mod resume;

use std::io::Write;
use std::time::Duration;

use api::{Await, Client, FirstStep, Grant, StepComponent, StepRequest, Until};
use model::{JobId, RefusalKind, Resources, Text, Token};

use self::applications::{Application, Part};
use self::enclosing::Enclosing;
use self::error::SrunError;
use crate::Error;
use crate::command::Command;
use crate::error::say;
use crate::slurm::streams::{self, multi_prog};
use crate::submit::allocation::Allocation;
use crate::submit::options::Options;
use crate::submit::watch::Watch;
use crate::submit::{Front, binding, components, context, job, table};

pub const COMMAND: Command = Command {
    name: "srun",
    about: "Run tasks, in a job of their own or as a step of the job that srun is in",
    usage: "[OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...",
    options: || table::rows(Front::Srun),
    lists: Vec::new,
    main: |words| Front::Srun.conclude(main(words)),
};

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let table = table::of(Front::Srun);
    let submit_line = context::submit_line(Front::Srun, &words);
    let given = components::split(Front::Srun, &table, words)?;
    let (mut readers, argvs): (Vec<_>, Vec<_>) = given.into_iter().map(|each| (each.reader, each.operands)).unzip();
    let reader = readers.remove(0);
    let mut client = Client::default();
    // A forecast is always for a new job.
    let makes_step = argvs.iter().any(|argv| !argv.is_empty()) && reader.given("test-only").is_none();
    let enclosing = if makes_step { Enclosing::find(&mut client, reader.given("jobid"))? } else { None };
    let inherited = |name: &str, value: &Text| enclosing.as_ref().is_some_and(|job| job.has_set(name, value));
    let options = reader.finish(enclosing.is_some(), inherited)?;
    if options.patience.is_some() {
        client = client.with_patience(options.patience);
    }
    if options.list_mpi {
        let types: String = binding::MPI_TYPES.iter().map(|name| format!("\t{name}\n")).collect();
        write!(std::io::stdout(), "MPI plugin types are...\n{types}")?;
        return Ok(0);
    }
    let mut all =
        components::read_others(&options, readers, |_, reader| reader.finish(enclosing.is_some(), inherited))?;
    all.insert(0, options);
    let applications = applications::prepare(all, argvs, &submit_line)?;
    match enclosing {
        Some(enclosing) => run_as_step(client, &enclosing, applications),
        None => run_as_job(client, applications),
    }
}

fn run_as_step(client: Client, enclosing: &Enclosing, mut applications: Vec<Application>) -> Result<u8, Error> {
    for Application { options, spec, .. } in &mut applications {
        options.check_hint_in_job(enclosing.threads_per_core);
        options.check_interactive_step();
        applications::overrule_tasks_per_node(options, &mut spec.resources);
        api::resources::settle_exact(spec, options.whole);
        options.tell_warnings();
    }
    let parts = applications::parts_in(enclosing, &applications)?;
    if let [Part { job, application }] = parts[..]
        && application.spec.auto_resume
    {
        return resume::in_job(&mut applications[0], job);
    }
    let options = &applications[0].options;
    let grant = create_step(client, options, &parts, ipc::random::token()?)?;
    let mut tethers = Vec::new();
    for each in grant.components() {
        let step = Some(each.step.id);
        tethers.push(Watch::start(Await { step, tether: true, ..Await::of(each.job.id, Until::Over) })?);
    }
    run(&applications[0], &parts, &grant, tethers)
}

fn run_as_job(mut client: Client, mut applications: Vec<Application>) -> Result<u8, Error> {
    applications::check_together(&Vec::from_iter(&applications))?;
    let mut others = Vec::new();
    for (position, Application { options, spec, .. }) in applications.iter_mut().enumerate() {
        if options.het_groups.as_ref().is_some_and(|groups| !groups.iter().eq([position as u32])) {
            return Err(SrunError::GroupOutsideJob.into());
        }
        // The job is made to measure, and the step fills it.
        spec.resources = Resources { cpus_per_task: spec.resources.cpus_per_task, ..Resources::default() };
        if position > 0 {
            others.push(job::request(options, spec.name.clone())?);
        }
    }
    let first = &mut applications[0];
    first.options.job.others = others;
    let mut submit = job::describe(&mut client, &mut first.options, first.spec.name.clone(), None)?;
    let options = &applications[0].options;
    if options.test_only {
        return job::forecast(&mut client, options, submit);
    }
    if applications[0].spec.auto_resume {
        return resume::in_own_job(&mut applications[0], submit);
    }
    if let [Application { spec, payload, .. }] = &applications[..] {
        submit.first_step = Some(FirstStep { spec: spec.clone(), payload: payload.clone() });
    }
    let token = submit.token;
    let mut allocation = Allocation::obtain(&mut client, options, submit)?;
    let parts = (allocation.job.0..).zip(&applications).map(|(id, application)| Part { job: JobId(id), application });
    let parts: Vec<Part<'_>> = parts.collect();
    let grant = match allocation.grant.take() {
        Some(grant) => *grant,
        None => {
            create_step(client, options, &parts, token).inspect_err(|_| allocation.cancel(&mut Client::default()))?
        }
    };
    run(&applications[0], &parts, &grant, vec![allocation.tether])
}

fn create_step(mut client: Client, options: &Options, parts: &[Part<'_>], token: Token) -> Result<Grant, Error> {
    let is_busy = |error: &api::Error| error.refusal().is_some_and(|refusal| refusal.kind == RefusalKind::NodesBusy);
    let component = |Part { job, application }: &Part<'_>| StepComponent {
        job: *job,
        spec: application.spec.clone(),
        payload: application.payload.clone(),
    };
    let mut others: Vec<StepComponent> = parts.iter().map(component).collect();
    let StepComponent { job, spec, payload } = others.remove(0);
    let request = StepRequest { token, job, spec, payload, wait: false, others };
    let granted = match client.start_step(request.clone()) {
        Err(error) if is_busy(&error) && options.immediate.is_none_or(|seconds| seconds > 1) => {
            let busy = RefusalKind::NodesBusy;
            options.tell(format_args!("Job {job} step creation temporarily disabled, retrying ({busy})"));
            let mut client = client.with_patience(options.immediate.map(|seconds| Duration::from_secs(seconds.into())));
            match client.start_step(StepRequest { wait: true, ..request }) {
                Err(api::Error::Unanswered { .. } | api::Error::Unreachable { .. }) => Err(error),
                granted => granted.inspect(|_| options.tell(format_args!("Step created for job {job}"))),
            }
        }
        granted => granted,
    };
    granted.map_err(|error| match is_busy(&error) {
        true => SrunError::Busy { job, cause: error }.into(),
        false => SrunError::StepRefused { job, cause: error }.into(),
    })
}

/// On an error the tethers end the step, as srun exits.
fn run(first: &Application, parts: &[Part<'_>], grant: &Grant, tethers: Vec<Watch>) -> Result<u8, Error> {
    let Application { options, argv, .. } = first;
    if options.multi_prog {
        multi_prog::check(&options.invocation.programs, grant.step.allocation.task_count())?;
    }
    for (part, grant) in parts.iter().zip(grant.components()) {
        part.application.options.tell_of_launch(grant);
        broadcast::send(&part.application.options, grant)?;
    }
    run_here("--prolog", options.prolog.as_ref(), grant, argv);
    let invocations = Vec::from_iter(parts.iter().map(|part| &part.application.options.invocation));
    let status = streams::relay_together(grant, &invocations).map_err(|error| match error {
        Error::Cluster(cause) => Error::from(SrunError::Relay { cause }),
        other => other,
    })?;
    // The tasks' status is known, and stands even if the record cannot be read.
    for tether in tethers {
        let _ = tether.join();
    }
    run_here("--epilog", options.epilog.as_ref(), grant, argv);
    Ok(status)
}

/// As in Slurm, it gets the step's command line as its arguments, and its failure does not stop the step.
fn run_here(option: &str, program: Option<&Text>, grant: &Grant, argv: &[Text]) {
    let Some(program) = program else { return };
    crate::sys::heed_children();
    let mut command = std::process::Command::new(program.as_os_str());
    command.args(argv.iter().map(Text::as_os_str));
    command.env("SLURM_JOB_ID", grant.job.id.to_string()).env("SLURM_STEP_ID", grant.step.id.to_string());
    match command.status() {
        Ok(status) if status.success() => {}
        Ok(status) => say("srun", format_args!("error: {option} {program}: {status}")),
        Err(error) => say("srun", format_args!("error: {option} {program}: {error}")),
    }
}
