//! `stokehold doctor`: checks this host, and gives the command that mends each fault.
//!
//! `survey` looks and `findings` judges, so that every fault can be tested without being caused.

mod devices;
mod findings;
mod survey;
#[cfg(test)]
mod tests;

use std::io::Write;

use crate::Error;
use crate::table::{Column, Style, Table};
use findings::Finding;

pub fn main() -> Result<u8, Error> {
    let findings = findings::of(&survey::take());
    std::io::stdout().write_all(render(&findings).as_bytes())?;
    Ok(findings.iter().any(|finding| finding.fix.is_some()).into())
}

fn render(findings: &[Finding]) -> String {
    let mut table = Table::new([Column::left("", 6), Column::left("", 11), Column::last("")], Style::Padded);
    let mut out = Vec::new();
    for Finding { subject, said, fix } in findings {
        let _ = table.row(&mut out, &[if fix.is_some() { "FAULT" } else { "ok" }, subject, said]);
        if let Some(fix) = fix {
            let _ = table.row(&mut out, &["", "", &format!("$ {fix}")]);
        }
    }
    String::from_utf8_lossy(&out).into_owned()
}
