//! A bill for people: the dearest lines first, with bars.

use std::cmp::Reverse;
use std::io::{self, Write};

use model::{Money, Text};

use super::bill::{Bill, Entry, Sum};
use super::{By, Writer};
use crate::table::{Column, Table};
use crate::times;

/// In characters.
const BAR: u64 = 24;
const NAME_BYTES: usize = 32;

pub struct Chart {
    top: usize,
    entries: Vec<Entry>,
    /// The entries that did not make the top, and how many they are.
    rest: (Sum, u64),
}

struct Row {
    names: Vec<String>,
    jobs: String,
    cost: String,
    note: String,
}

impl Chart {
    pub fn new(top: usize) -> Self {
        Self { top, entries: Vec::new(), rest: Default::default() }
    }

    fn trim(&mut self) {
        self.entries.sort_by_key(|entry| Reverse(entry.sum.cost));
        for entry in self.entries.drain(self.top.min(self.entries.len())..) {
            self.rest.0.add(entry.sum);
            self.rest.1 += 1;
        }
    }

    fn rows(&self, bill: &Bill) -> Vec<Row> {
        let balance = bill.balance();
        let (rest, others) = self.rest;
        let idle = balance.and_then(|balance| balance.idle);
        let dearest = self.entries.first().map(|entry| entry.sum.cost);
        let longest = dearest.max(idle).unwrap_or_default().max(rest.cost);
        let places = places(dearest.filter(|cost| cost.0 > 0).unwrap_or(longest));
        let row = |names: Vec<String>, amount: Option<Money>, sum: Option<Sum>, has_bar: bool| {
            let bar = amount.filter(|_| has_bar).map(|amount| bar(amount, longest)).unwrap_or_default();
            let unpriced = sum.map(|sum| sum.unpriced).filter(|count| *count > 0 && amount.is_some());
            let note = unpriced.map(|count| format!(" ({count} unpriced)")).unwrap_or_default();
            let cost = amount.map_or("unpriced".into(), |amount| rounded(amount, places));
            let jobs = sum.map(|sum| sum.jobs.to_string()).unwrap_or_default();
            Row { names, jobs, cost, note: (bar + &note).trim_start().to_owned() }
        };
        let mut rows = Vec::new();
        for Entry { key, details, sum } in &self.entries {
            let details = details.iter().skip(1).take(3);
            let details = details.map(|text| Text::from(text.as_str()).clipped(NAME_BYTES).to_string());
            rows.push(row(std::iter::once(key.clone()).chain(details).collect(), sum.amount(), Some(*sum), true));
        }
        if others > 0 {
            rows.push(row(vec![format!("({others} more)")], rest.amount(), Some(rest), true));
        }
        if let Some(balance) = balance {
            rows.push(row(vec!["(idle)".into()], balance.idle, None, true));
            if balance.overlap.0 > 0 {
                let line = row(vec!["(overlap)".into()], Some(balance.overlap), None, false);
                rows.push(Row { cost: format!("-{}", line.cost), ..line });
            }
        }
        rows.push(row(vec!["Total".into()], bill.total(), Some(bill.jobs), false));
        rows
    }
}

fn print(out: &mut dyn Write, bill: &Bill, rows: Vec<Row>) -> io::Result<()> {
    let names: &[&str] = if bill.by == By::Job { &["job", "name", "user", "account"] } else { &[bill.by.name()] };
    let counts_jobs = bill.by != By::Job;
    let mut columns: Vec<Column> = names.iter().map(|name| Column::left(name.to_uppercase(), 0)).collect();
    if counts_jobs {
        columns.push(Column::right("JOBS", 0));
    }
    columns.extend([Column::right(&bill.currency, 0), Column::left("", 0)]);
    let cells = |row: Row| {
        let mut cells = row.names;
        cells.resize(names.len(), String::new());
        if counts_jobs {
            cells.push(row.jobs);
        }
        cells.extend([row.cost, row.note]);
        cells
    };
    Table::print_compact(out, columns, &rows.into_iter().map(cells).collect::<Vec<_>>())
}

/// Two, or as many as give the amount three digits.
fn places(amount: Money) -> u32 {
    amount.0.checked_ilog10().map_or(2, |magnitude| 11_u32.saturating_sub(magnitude).clamp(2, 9))
}

/// Something is never shown as nothing.
fn rounded(amount: Money, places: u32) -> String {
    let scale = 10_u64.pow(places);
    let width = places as usize;
    let units = amount.part(scale.into(), Money::UNIT.0.into()).0;
    let (sign, units) = if units == 0 && amount.0 > 0 { ("<", 1) } else { ("", units) };
    format!("{sign}{}.{:0width$}", units / scale, units % scale)
}

fn bar(amount: Money, longest: Money) -> String {
    let eighths = Money(BAR * 8).part(amount.0.into(), longest.0.into()).0.max((amount.0 > 0).into()) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

impl Writer for Chart {
    fn begin(&mut self, _: &mut dyn Write, _: &Bill) -> io::Result<()> {
        Ok(())
    }

    fn entry(&mut self, _: &mut dyn Write, entry: Entry) -> io::Result<()> {
        self.entries.push(entry);
        if self.entries.len() >= self.top * 2 {
            self.trim();
        }
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Write, bill: &Bill) -> io::Result<()> {
        self.trim();
        writeln!(out, "Cost by {} from {} to {}\n", bill.by.name(), times::show(bill.from), times::show(bill.until))?;
        print(out, bill, self.rows(bill))?;
        let mut notes = Vec::new();
        if let Some((forecast, _)) = bill.forecast {
            let month = times::zoned(bill.until).strftime("%B").to_string();
            let amount = rounded(forecast, 2);
            notes.push(format!(
                "Forecast to the end of {month}: {amount} {}, at the month's rate so far",
                bill.currency
            ));
        }
        if let Some(nodes) = bill.nodes.filter(|nodes| nodes.unpriced_ms > 0) {
            let hours = rounded(Money::UNIT.over(nodes.unpriced_ms), 2);
            notes.push(format!("Not counted: {hours} node-hours with no price; see `stokehold prices`"));
        }
        if notes.is_empty() { Ok(()) } else { writeln!(out, "\n{}", notes.join("\n")) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::bill::tests::{bill, money};
    use super::*;

    #[test]
    fn small_amounts_get_more_places_and_are_never_shown_as_nothing() {
        let shown = ["1234.565", "3.6", "0.5", "0.00123456", "0.000000001", "0"].map(money);
        let expected = ["1234.57", "3.60", "0.500", "0.00123", "0.000000001", "0.00"];
        assert_eq!(shown.map(|amount| rounded(amount, places(amount))), expected);
        assert_eq!(rounded(money("0.004"), 2), "<0.01");
    }

    #[test]
    fn a_table_keeps_the_dearest_and_adds_up_the_rest() {
        let mut chart = Chart::new(2);
        let mut out = Vec::new();
        for (key, cost, unpriced) in [("d", "0.25", 0), ("c", "0", 1), ("b", "2", 1), ("e", "0.75", 0), ("a", "4", 0)] {
            let sum = Sum { cost: money(cost), jobs: 1, unpriced };
            chart.entry(&mut out, Entry { key: key.into(), details: Vec::new(), sum }).unwrap();
        }
        chart.end(&mut out, &bill("7", "8", "1")).unwrap();
        let expected = [
            "USER       JOBS    USD",
            "a             1   4.00  ████████████████████████",
            "b             1   2.00  ████████████ (1 unpriced)",
            "(3 more)      3   1.00  ██████ (1 unpriced)",
            "(idle)            2.00  ████████████",
            "(overlap)        -1.00",
            "Total         3   8.00  (1 unpriced)",
            "",
            "Not counted: 1.50 node-hours with no price; see `stokehold prices`",
        ];
        assert_eq!(String::from_utf8(out).unwrap().lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
