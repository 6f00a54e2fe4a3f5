//! Runs one call in a Lua of its own, so that nothing of one user's job is left for the next.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::{Function, HookTriggers, IntoLua, Lua, LuaOptions, StdLib, Table, VmState};
use model::{Text, Uid, limits};

use crate::call::{CODES, Call, Fault, Outcome};
use crate::fields::{MEM_PER_CPU, NICE_OFFSET};
use crate::slot::{Fields, INFINITE, NO_VAL, NO_VAL16, NO_VAL64, Value};

const FUNCTIONS: [&str; 2] = ["slurm_job_submit", "slurm_job_modify"];
/// For the user, and for the log, in one call.
const MOST_LINES: usize = 32;
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 10_000;

#[rustfmt::skip]
const CONSTANTS: &[(&str, f64)] = &[
    ("SUCCESS", 0.0), ("ERROR", -1.0), ("FAILURE", -1.0),
    ("NO_VAL", NO_VAL), ("NO_VAL8", 254.0), ("NO_VAL16", NO_VAL16), ("NO_VAL64", NO_VAL64),
    ("INFINITE", INFINITE), ("INFINITE64", NO_VAL64), ("MEM_PER_CPU", MEM_PER_CPU), ("NICE_OFFSET", NICE_OFFSET as f64),
    ("JOB_SHARED_NONE", 0.0), ("JOB_SHARED_OK", 1.0),
];

type Lines = Rc<RefCell<Vec<String>>>;

/// Only Lua's own instructions are timed. One match of a pattern may run on, until its process is killed.
pub fn run(call: &Call) -> Result<Outcome, Fault> {
    run_in_lua(call).map_err(|error| match cause_of(&error) {
        mlua::Error::MemoryError(_) => {
            Fault::of(format_args!("it needs more than the limit of {} MiB", limits::RULE_MEMORY_BYTES >> 20))
        }
        mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => Fault::of(message),
        other => Fault::of(other),
    })
}

fn cause_of(error: &mlua::Error) -> &mlua::Error {
    if let mlua::Error::CallbackError { cause, .. } = error { cause_of(cause) } else { error }
}

fn run_in_lua(call: &Call) -> mlua::Result<Outcome> {
    let messages = Lines::default();
    let log = Lines::default();
    let lua = open(&messages, &log)?;
    // The mark that an editor may have put first, and a `#!` line, are passed over as the `lua` program does.
    let source = call.rules.trim_start_matches('\u{feff}');
    let source = if source.starts_with('#') { format!("--{source}") } else { source.to_owned() };
    lua.load(source).set_name("=job_submit.lua").set_mode(mlua::chunk::ChunkMode::Text).exec()?;
    let [submit, modify] = FUNCTIONS.map(|name| {
        lua.globals().get::<Function>(name).map_err(|_| mlua::Error::runtime(format!("it has no function {name}")))
    });
    let submit = submit?;
    let modify = modify?;
    let Some(mut before) = call.job.clone() else { return Ok(Outcome::default()) };
    // It may ask a directory, so not unless it is wanted.
    if call.rules.contains("user_name") {
        before.insert("user_name".into(), Value::Text(api::names::user(Uid(call.uid))));
    }
    let job = to_table(&lua, &before)?;
    let before = from_table(&job, true)?;
    let partitions = to_table(&lua, &call.partitions)?;
    let returned: mlua::Value = match &call.record {
        None => submit.call((&job, partitions, call.uid))?,
        Some(record) => modify.call((&job, to_table(&lua, record)?, partitions, call.uid))?,
    };
    let code = returned.as_i64().or(returned.as_f64().map(|code| code as i64));
    let code = code.ok_or_else(|| mlua::Error::runtime("it returned no code, such as slurm.SUCCESS"))?;
    let changes = if code == 0 { differences(&before, from_table(&job, true)?) } else { Fields::new() };
    Ok(Outcome { code, messages: messages.take(), log: log.take(), changes })
}

fn open(messages: &Lines, log: &Lines) -> mlua::Result<Lua> {
    let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8 | StdLib::OS;
    let lua = Lua::new_with(libraries, LuaOptions::default())?;
    lua.set_memory_limit(limits::RULE_MEMORY_BYTES)?;
    let deadline = Instant::now() + Duration::from_secs(limits::RULE_SECONDS);
    lua.set_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS), move |_, _| {
        if Instant::now() < deadline { Ok(VmState::Continue) } else { Err(mlua::Error::runtime(Fault::too_slow())) }
    })?;
    let slurm = lua.create_table()?;
    for (name, number) in CONSTANTS.iter().copied().chain(CODES.iter().map(|(name, code, _)| (*name, *code as f64))) {
        slurm.set(name, to_lua(&lua, &Value::Number(number))?)?;
    }
    lua.globals().set("slurm", slurm)?;
    let keeper = |lines: Lines| {
        lua.create_function(move |_, line: mlua::LuaString| {
            let line = Text::from(&*line.as_bytes()).clipped(limits::MESSAGE_BYTES);
            let mut lines = lines.borrow_mut();
            if lines.len() < MOST_LINES {
                lines.push(String::from_utf8_lossy(line.as_bytes()).into_owned());
            }
            Ok(())
        })
    };
    let keepers = (keeper(messages.clone())?, keeper(log.clone())?);
    lua.load(include_str!("prelude.lua")).set_name("=prelude").call::<()>(keepers)?;
    Ok(lua)
}

/// A whole number is one of Lua's integers, which prints with no fraction.
fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<mlua::Value> {
    Ok(match value {
        Value::Nil => mlua::Value::Nil,
        Value::Number(number) if *number >= 1e19 => mlua::Value::Number(NO_VAL64),
        Value::Number(number) if *number >= 9e18 => mlua::Value::Number(MEM_PER_CPU),
        Value::Number(number) => mlua::Value::Integer(*number as i64),
        Value::Text(text) => text.as_str().into_lua(lua)?,
        Value::Table(fields) => mlua::Value::Table(to_table(lua, fields)?),
    })
}

fn to_table(lua: &Lua, fields: &Fields) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for (name, value) in fields {
        table.raw_set(name.as_str(), to_lua(lua, value)?)?;
    }
    Ok(table)
}

/// Only `job_desc` itself may have a table in it.
fn from_table(table: &Table, is_outer: bool) -> mlua::Result<Fields> {
    let field = |pair: mlua::Result<(String, mlua::Value)>| {
        let (name, value) = pair?;
        let value = match value {
            mlua::Value::Boolean(flag) => Value::Number(flag.into()),
            mlua::Value::Integer(number) => Value::Number(number as f64),
            mlua::Value::Number(number) if number.is_finite() => Value::Number(number),
            mlua::Value::String(text) => Value::Text(text.to_string_lossy()),
            mlua::Value::Table(inner) if is_outer => Value::Table(from_table(&inner, false)?),
            _ => return Err(mlua::Error::runtime(format!("it set {name} to what is neither a number nor text"))),
        };
        Ok((name, value))
    };
    table.pairs().map(field).collect()
}

fn differences(before: &Fields, mut after: Fields) -> Fields {
    let mut changes = Fields::new();
    for (name, old) in before {
        let change = match (old, after.remove(name).unwrap_or(Value::Nil)) {
            (old, new) if *old == new => continue,
            (Value::Table(old), Value::Table(new)) => Value::Table(differences(old, new)),
            (_, new) => new,
        };
        changes.insert(name.clone(), change);
    }
    changes.extend(after);
    changes
}
