//! `stokehold-step --pmix FOLDER`: OpenPMIx's server for one step on one node, with `step` on its standard input.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;

use launch::Launch;
use launch::stream::{CHUNK, Input, Item, Keys, Packet, Pair};
use model::{Invocation, NodeAllocation};
use nix::sys::signal::SigSet;
use proto::{Message, frame};

use crate::error::Error;
use crate::sys::pmix::{EVERY_RANK, Fence, Server, Upcall, Value};

fn send(step: &UnixStream, item: Item) -> io::Result<()> {
    frame::write(step, &Packet { item: Some(item), ..Packet::default() })
}

pub fn main(folder: &Path) -> Result<(), Error> {
    // Signals for the step's processes are not meant for this one, which is killed with the last of them.
    SigSet::all().thread_block().map_err(io::Error::from)?;
    let step = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let go: Launch = frame::read(&step)?;
    let (upcalls, asked) = mpsc::channel();
    if let Err(error) = open(&go, folder, upcalls, &step) {
        let words = if let Error::Pmix(words) = error { words } else { error.to_string() };
        return Ok(send(&step, Item::Notice(words))?);
    }
    for upcall in asked {
        match upcall {
            Upcall::Fence(fence) => exchange(&go, &step, fence)?,
            Upcall::Abort { rank, status, message } => {
                send(&step, crate::pmi::abort_by(rank, Some(status.into()), &message))?
            }
        }
    }
    Ok(())
}

/// Starts the library, and sends `step` each task's variables.
fn open(go: &Launch, folder: &Path, upcalls: mpsc::Sender<Upcall>, step: &UnixStream) -> Result<(), Error> {
    let share = go.step.allocation.nodes.iter().find(|share| share.node == go.node);
    let share = share.ok_or(Error::Description("it has no share of this node"))?;
    let (name, scratch) =
        (format!("slurm.pmix.{}.{}", go.job.id, go.step.id), || Value::Text(folder.display().to_string()));
    let settings = [
        (c"pmix.srvr.tmpdir", scratch()),
        (c"pmix.sys.tmpdir", scratch()),
        (c"pmix.hname", Value::Text(go.node.clone())),
    ];
    let server = Server::start(&name, &settings, upcalls)?;
    let mut facts = facts(go, share);
    facts.extend([(c"pmix.jobid", Value::Text(name)), (c"pmix.tmpdir", scratch()), (c"pmix.nsdir", scratch())]);
    server.describe(share.tasks.count() as usize, &facts)?;
    share
        .tasks
        .iter()
        .try_for_each(|rank| Ok(send(step, Item::Input(Input { bytes: server.admit(rank)?, rank: Some(rank) }))?))
}

/// The step's layout, under the keys of the PMIx standard.
fn facts(go: &Launch, own: &NodeAllocation) -> Vec<(&'static CStr, Value)> {
    let (shares, size) = (&go.step.allocation.nodes, go.step.allocation.task_count());
    let ranks = |share: &NodeAllocation| share.tasks.iter().map(|rank| rank.to_string()).collect::<Vec<_>>().join(",");
    let mut facts = vec![
        (c"pmix.univ.size", Value::Number(size)),
        (c"pmix.job.size", Value::Number(size)),
        (c"pmix.max.size", Value::Number(size)),
        (c"pmix.num.nodes", Value::Number(shares.len() as u32)),
        (c"pmix.nmap", Value::Nodes(go.step.allocation.node_names().collect::<Vec<_>>().join(","))),
        (c"pmix.pmap", Value::Ranks(shares.iter().map(ranks).collect::<Vec<_>>().join(";"))),
        (c"pmix.local.size", Value::Number(own.tasks.count())),
        (c"pmix.lpeers", Value::Text(ranks(own))),
        (c"pmix.lldr", Value::Rank(own.tasks.first().unwrap_or(0))),
    ];
    let programs = Invocation::decode(&go.payload.invocation[..]).unwrap_or_default().programs;
    for (node, share) in shares.iter().enumerate() {
        for (local, rank) in share.tasks.iter().enumerate() {
            let program = programs.iter().position(|line| line.ranks.contains(rank)).unwrap_or(0);
            let task = vec![
                (c"pmix.rank", Value::Rank(rank)),
                (c"pmix.grank", Value::Rank(rank)),
                (c"pmix.appnum", Value::Number(program as u32)),
                (c"pmix.lrank", Value::Short(local as u16)),
                (c"pmix.nrank", Value::Short(local as u16)),
                (c"pmix.nodeid", Value::Number(node as u32)),
                (c"pmix.hname", Value::Text(share.node.clone())),
            ];
            facts.push((c"pmix.pdata", Value::List(task)));
        }
    }
    facts
}

/// Trades this node's data for the other nodes' at one of srun's barriers, which are for all of the step's nodes.
fn exchange(go: &Launch, step: &UnixStream, mut fence: Fence) -> io::Result<()> {
    let takes_part =
        |share: &&NodeAllocation| fence.ranks.iter().any(|&rank| rank == EVERY_RANK || share.tasks.contains(rank));
    let (nodes, mut all) =
        (go.step.allocation.nodes.iter().filter(takes_part).count(), std::mem::take(&mut fence.data));
    if nodes == 1 || nodes < go.step.allocation.nodes.len() {
        fence.complete((nodes == 1).then_some(all));
        return Ok(());
    }
    for part in all.chunks(CHUNK) {
        send(step, Item::Keys(Keys { pairs: vec![Pair { key: go.node.clone().into(), value: part.into() }] }))?;
    }
    send(step, Item::Barrier)?;
    let mut others = BTreeMap::<_, Vec<u8>>::new();
    while let Some(Item::Keys(keys)) = frame::read::<Packet>(step)?.item {
        keys.pairs.into_iter().for_each(|pair| others.entry(pair.key).or_default().extend(pair.value));
    }
    all.extend(others.into_values().flatten());
    fence.complete(Some(all));
    Ok(())
}
