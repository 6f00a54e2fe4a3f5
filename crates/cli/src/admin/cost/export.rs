//! A bill for programs: CSV and JSON, with every line and exact amounts.

use std::fmt::Write as _;
use std::io::{self, Write};

use model::{Money, Time};

use super::bill::{Bill, DETAILS, Entry, Sum};
use super::{By, Writer};
use crate::times;

#[derive(Default)]
pub struct Csv {
    currency: String,
}

/// Quoted where it must be, and never a formula. Spreadsheets also split at `;` in some countries, whatever the quotes.
fn cell(text: &str) -> String {
    let guarded = |part: &str| {
        let start = part.trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    let text = text.split(';').map(guarded).collect::<Vec<_>>().join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

fn amount(money: Option<Money>, otherwise: &str) -> String {
    money.map_or_else(|| otherwise.to_owned(), |money| money.to_string())
}

impl Csv {
    fn row(&self, out: &mut dyn Write, names: &[String], cost: &str, sum: Option<Sum>) -> io::Result<()> {
        let names: Vec<String> = names.iter().map(|name| cell(name)).collect();
        let counts = sum.map_or(",".into(), |sum| format!("{},{}", sum.jobs, sum.unpriced));
        writeln!(out, "{},{cost},{},{counts}", names.join(","), self.currency)
    }
}

fn details(bill: &Bill) -> &'static [&'static str] {
    if bill.by == By::Job { &DETAILS } else { &[] }
}

impl Writer for Csv {
    fn begin(&mut self, out: &mut dyn Write, bill: &Bill) -> io::Result<()> {
        self.currency = cell(&bill.currency);
        writeln!(out, "{},cost,currency,jobs,unpriced_jobs", [&[bill.by.name()], details(bill)].concat().join(","))
    }

    fn entry(&mut self, out: &mut dyn Write, Entry { key, mut details, sum }: Entry) -> io::Result<()> {
        details.insert(0, key);
        self.row(out, &details, &amount(sum.amount(), "unpriced"), Some(sum))
    }

    fn end(&mut self, out: &mut dyn Write, bill: &Bill) -> io::Result<()> {
        let mut row = |name: &str, cost: String, sum| {
            let mut names = vec![String::new(); details(bill).len()];
            names.insert(0, name.into());
            self.row(out, &names, &cost, sum)
        };
        if let Some(balance) = bill.balance() {
            row("(idle)", amount(balance.idle, "unpriced"), None)?;
            if balance.overlap.0 > 0 {
                row("(overlap)", format!("-{}", balance.overlap), None)?;
            }
        }
        row("(total)", amount(bill.total(), "unpriced"), Some(bill.jobs))?;
        bill.forecast.map_or(Ok(()), |(forecast, _)| row("(forecast)", forecast.to_string(), None))
    }
}

#[derive(Default)]
pub struct Json {
    by: &'static str,
    any: bool,
}

fn string(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\0'..' ' => _ = write!(quoted, "\\u{:04x}", character as u32),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

fn date(time: Time) -> String {
    string(&times::zoned(time).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string())
}

fn fields(sum: Sum) -> String {
    format!(r#""cost": {}, "jobs": {}, "unpriced_jobs": {}"#, amount(sum.amount(), "null"), sum.jobs, sum.unpriced)
}

impl Writer for Json {
    fn begin(&mut self, out: &mut dyn Write, bill: &Bill) -> io::Result<()> {
        self.by = bill.by.name();
        let (by, currency, from, to) = (self.by, string(&bill.currency), date(bill.from), date(bill.until));
        write!(out, "{{\n  \"by\": \"{by}\", \"currency\": {currency}, \"from\": {from}, \"to\": {to},\n  \"lines\": [")
    }

    fn entry(&mut self, out: &mut dyn Write, entry: Entry) -> io::Result<()> {
        let comma = if std::mem::replace(&mut self.any, true) { "," } else { "" };
        write!(out, "{comma}\n    {{\"{}\": {}, ", self.by, string(&entry.key))?;
        for (name, value) in DETAILS.into_iter().zip(entry.details) {
            write!(out, "\"{name}\": {}, ", if name == "attempt" { value } else { string(&value) })?;
        }
        write!(out, "{}}}", fields(entry.sum))
    }

    fn end(&mut self, out: &mut dyn Write, bill: &Bill) -> io::Result<()> {
        writeln!(out, "\n  ],\n  \"sum\": {{{}}},", fields(bill.jobs))?;
        if let Some((balance, nodes)) = bill.balance().zip(bill.nodes) {
            let (idle, overlap, seconds) =
                (amount(balance.idle, "null"), balance.overlap, nodes.unpriced_ms.div_ceil(1000));
            writeln!(out, r#"  "idle": {idle}, "overlap": {overlap}, "unpriced_node_seconds": {seconds},"#)?;
        }
        let forecast = |(cost, until): (Money, Time)| format!(r#"{{"cost": {cost}, "until": {}}}"#, date(until));
        let (total, forecast) = (amount(bill.total(), "null"), bill.forecast.map_or("null".into(), forecast));
        writeln!(out, "  \"total\": {total}, \"forecast\": {forecast}\n}}")
    }
}

#[cfg(test)]
mod tests {
    use super::super::bill::tests::{bill, money};
    use super::*;

    #[test]
    fn no_text_becomes_a_formula_or_a_column() {
        for (text, written) in [
            ("plain-name", "plain-name"),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("-2", "'-2"),
            ("+a,b", "\"'+a,b\""),
            ("a;=1", "\"a;'=1\""),
            ("\"=1\"", "\"'\"\"=1\"\"\""),
        ] {
            assert_eq!(cell(text), written);
        }
    }

    #[test]
    fn no_text_ends_a_json_string() {
        assert_eq!(string("a\"\\\n é"), r#""a\"\\\u000a é""#);
    }

    #[test]
    fn the_rows_of_a_csv_add_up_to_its_total() {
        let (bill, mut csv, mut out) = (bill("7", "10", "1"), Csv::default(), Vec::new());
        csv.begin(&mut out, &bill).unwrap();
        for (key, cost, jobs, unpriced) in [("alice", "7", 2, 0), ("bob", "0", 1, 1)] {
            let sum = Sum { cost: money(cost), jobs, unpriced };
            csv.entry(&mut out, Entry { key: key.into(), details: Vec::new(), sum }).unwrap();
        }
        csv.end(&mut out, &bill).unwrap();
        let expected = "user,cost,currency,jobs,unpriced_jobs\nalice,7.00,USD,2,0\nbob,unpriced,USD,1,1\n\
                        (idle),4.00,USD,,\n(overlap),-1.00,USD,,\n(total),10.00,USD,3,1\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
