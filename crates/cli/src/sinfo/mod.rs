//! `sinfo`: the partitions, and their nodes gathered into lines.

mod fields;
mod lines;
mod options;
mod states;

use std::io::Write;

use model::Text;
use wire::client::Client;

use self::fields::NODES;
use self::options::Options;
use crate::columns::{Layout, Order};
use crate::command::Command;
use crate::{Error, ask, getopt, report};

const NAME: &str = "sinfo";

pub const COMMAND: Command = Command {
    name: NAME,
    about: "Show the partitions and the state of their nodes",
    usage: "[OPTIONS]",
    options: || getopt::rows(options::TABLE),
    lists: || vec![("Fields", NODES.list())],
    main,
};

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let options = Options::parse(words)?;
    let order = Order::parse(&NODES, &options.sort())?;
    let mut chosen = options.format.as_ref().map(|format| report::layout(NAME, &NODES, format)).transpose()?;
    let mut client = Client::default();
    options.report.run(|out| {
        let policy = ask::cluster(&mut client)?.policy;
        options.report.check(NAME, &policy.cluster)?;
        if options.reservations {
            writeln!(out, "No reservations in the system")?;
            return Ok(0);
        }
        let nodes = ask::nodes(&mut client)?;
        let layout = match &mut chosen {
            Some(layout) => layout,
            None => &mut Layout::parse(&NODES, &options.default_format(&policy.partitions, &nodes))?,
        };
        options.report.open(out, &policy.cluster, layout)?;
        let lines = lines::gather(policy.partitions, nodes, &options, layout);
        order.sort(lines).iter().try_for_each(|line| layout.row(out, line))?;
        Ok(0)
    })
}
