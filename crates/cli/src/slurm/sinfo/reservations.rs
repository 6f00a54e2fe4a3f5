//! `sinfo --reservation`.

use std::io::{self, Write};

use model::{Reservation, Text, Time};

use crate::slurm::reservations;
use crate::times;

const NAME: &str = "RESV_NAME";

pub fn table(out: &mut impl Write, listed: &[&Reservation], now: Time, header: bool) -> io::Result<()> {
    if listed.is_empty() {
        return writeln!(out, "No reservations in the system");
    }
    let width = listed.iter().map(|one| one.name.len()).fold(NAME.len(), usize::max);
    let mut row = |[name, state, start, end, length, nodes]: [&str; 6]| {
        let (name, nodes) = (Text::from(name), Text::from(nodes));
        writeln!(out, "{name:width$}  {state:>8}  {start:>19}  {end:>19}  {length:>11}  {nodes}")
    };
    if header {
        row([NAME, "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST"])?;
    }
    listed.iter().try_for_each(|one| {
        let (start, end) = (times::show(one.start), reservations::end(one));
        let (length, nodes) = (reservations::length(one), reservations::node_list(one));
        row([&one.name, reservations::state(one, now), &start, &end, &length, &nodes])
    })
}
