//! `stokehold doctor`: checks this host, and gives the command that mends each fault.
//!
//! `survey` looks and `findings` judges, so that every fault can be tested without being caused.

mod findings;
mod survey;
#[cfg(test)]
mod tests;

use std::io::Write;

use crate::Error;
use findings::Finding;

pub fn main() -> Result<u8, Error> {
    let findings = findings::of(&survey::take());
    std::io::stdout().write_all(render(&findings).as_bytes())?;
    Ok(findings.iter().any(|finding| finding.mend.is_some()).into())
}

fn render(findings: &[Finding]) -> String {
    let line = |Finding { subject, said, mend }: &Finding| match mend {
        None => format!("ok     {subject:11} {said}\n"),
        Some(mend) => format!("FAULT  {subject:11} {said}\n{:19}$ {mend}\n", ""),
    };
    findings.iter().map(line).collect()
}
