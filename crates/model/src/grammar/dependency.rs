//! Dependencies: `afterok:7:8_3,after:9+10`, `afterany:7?singleton`.

use std::fmt;
use std::str::FromStr;

use super::{ParseError, digits};
use crate::{Condition, Dependency, Selector, Term, Time, limits};

const EXPECTED: &str = "a dependency such as afterok:123:124, after:123+10 or singleton";

impl FromStr for Dependency {
    type Err = ParseError;

    /// Nothing, or `0`, is no dependency: it has no terms.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let any = text.contains('?');
        if any && text.contains(',') {
            return Err(ParseError::malformed(text, "a dependency with only `,` (all of them) or only `?` (any)"));
        }
        let mut terms = Vec::new();
        let clauses = text.split([',', '?']).map(str::trim).filter(|clause| !matches!(*clause, "" | "0"));
        for clause in clauses {
            let (head, rest) = clause.split_once(':').map_or((clause, None), |(head, rest)| (head, Some(rest)));
            let (condition, jobs) = match (Condition::named(head), rest) {
                (Some(Condition::Singleton), None) => {
                    terms.push(Term { condition: Condition::Singleton, ..Term::default() });
                    continue;
                }
                (Some(named), Some(jobs)) if named != Condition::Singleton => (named, jobs),
                // A bare id is `afterany`, even the 8 of `afterok:7,8`, as in Slurm.
                (None, _) => (Condition::AfterAny, clause),
                (Some(_), _) => return Err(ParseError::malformed(clause, EXPECTED)),
            };
            for job in jobs.split(':') {
                terms.push(term(condition, job).ok_or_else(|| ParseError::malformed(clause, EXPECTED))?);
                if terms.len() > limits::DEPENDENCY_TERMS {
                    return Err(ParseError::limit(text, limits::DEPENDENCY_TERMS, "jobs in a dependency"));
                }
            }
        }
        Ok(Self { any: any && !terms.is_empty(), terms })
    }
}

fn term(condition: Condition, text: &str) -> Option<Term> {
    // What `squeue -o %E` prints may be given back.
    let text = text.strip_suffix("(unfulfilled)").or(text.strip_suffix("(failed)")).unwrap_or(text);
    let (job, delay) = text.split_once('+').unwrap_or((text, "0"));
    let delay_minutes = digits(delay)?.try_into().ok()?;
    let Selector { job, tasks, step: None } = job.parse().ok()? else { return None };
    let task = match tasks {
        Some(tasks) if tasks.len() > 1 => return None,
        tasks => tasks.and_then(|tasks| tasks.first()),
    };
    Some(Term { condition, job: Some(job), task, delay_minutes, ..Term::default() })
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.condition)?;
        self.job.map_or(Ok(()), |job| write!(f, ":{job}"))?;
        self.task.map_or(Ok(()), |task| write!(f, "_{task}"))?;
        if self.whole_array {
            write!(f, "_*")?;
        }
        if self.delay_minutes > 0 { write!(f, "+{}", self.delay_minutes) } else { Ok(()) }
    }
}

impl Dependency {
    fn joined(&self, terms: impl Iterator<Item = String>) -> String {
        terms.collect::<Vec<_>>().join(if self.any { "?" } else { "," })
    }

    /// What is still waited for, as `squeue` shows it: `afterok:7(unfulfilled),afterok:8(failed)`.
    pub fn remaining(&self, now: Time) -> Option<String> {
        if self.met().is_some_and(|met| met <= now) {
            return None;
        }
        let open = self.terms.iter().filter(|term| term.met.is_none_or(|met| met > now));
        let word = |term: &Term| if term.failed_by.is_some() { "failed" } else { "unfulfilled" };
        Some(self.joined(open.map(|term| format!("{term}({})", word(term)))))
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.joined(self.terms.iter().map(Term::to_string)))
    }
}
