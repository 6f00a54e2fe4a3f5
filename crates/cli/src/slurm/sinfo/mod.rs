//! `sinfo`: the partitions, and their nodes gathered into lines.

mod fields;
mod json;
mod lines;
mod options;
mod reservations;
mod states;

use api::Client;
use model::Text;

use self::fields::NODES;
use self::options::Options;
use crate::command::Command;
use crate::slurm::json::cluster::reservation;
use crate::slurm::json::dump;
use crate::slurm::report::{self, Topic};
use crate::table::accounting::print_names;
use crate::table::{Layout, Order};
use crate::{Error, getopt};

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
    match options.help {
        Some(Topic::Letters) => return print_names(NODES.letters().iter().map(String::as_str)),
        Some(Topic::Names) => return print_names(NODES.names().filter(|name| !name.starts_with('#'))),
        Some(Topic::States) => return print_names(states::names()),
        None => {}
    }
    if options.report.verbose && options.dump.is_none() {
        options.list()?;
    }
    let order = Order::parse(&NODES, &options.sort())?;
    let mut chosen = options.format.as_ref().map(|format| report::layout(NAME, &NODES, format)).transpose()?;
    let mut client = Client::default();
    options.report.run(|out| {
        let mut cluster = client.cluster()?;
        options.report.check(NAME, &cluster.policy.cluster)?;
        options.hide(&mut cluster.policy);
        if options.reservations {
            let listed: Vec<_> = cluster.reservations.iter().filter(|one| options.wants_reservation(one)).collect();
            if let Some(syntax) = options.dump {
                let nodes = client.nodes()?;
                dump(out, syntax, "reservations", listed.iter().map(|one| reservation(one, &nodes)), &cluster)?;
            } else {
                reservations::table(out, &listed, cluster.now, !options.report.no_header)?;
            }
            return Ok(0);
        }
        let policy = &cluster.policy;
        let mut nodes = client.nodes()?;
        nodes.retain(|view| options.future || !view.node.is_future());
        let layout = match &mut chosen {
            Some(layout) => layout,
            None => &mut Layout::parse(&NODES, &options.default_format(&policy.partitions, &nodes))?,
        };
        if let Some(syntax) = options.dump {
            let lines = lines::gather(policy.partitions.clone(), nodes.clone(), &options, layout);
            dump(out, syntax, "sinfo", lines.iter().map(|line| json::record(line, &nodes, policy)), &cluster)?;
            return Ok(0);
        }
        options.report.open(out, &policy.cluster, layout)?;
        let lines = lines::gather(cluster.policy.partitions, nodes, &options, layout);
        for line in order.sort(lines).iter() {
            layout.row(out, line)?;
        }
        Ok(0)
    })
}
