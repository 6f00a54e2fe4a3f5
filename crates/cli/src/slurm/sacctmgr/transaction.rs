//! A change on its way to the controller: saying what it does, asking, and starting again if it is outdated.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use model::associations::Associations;
use model::{AssociationEdit, AssociationEntry};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::error::SacctmgrError;
use super::{NAME, Session};
use crate::Error;
use crate::associations::{self, AccountingDb, is_outdated, retry_if_outdated};
use crate::error::say;

const SECONDS_TO_DECIDE: i64 = 30;

pub struct Transaction {
    pub db: AccountingDb,
    /// Whose usage starts again from 0.
    pub reset: Vec<AssociationEntry>,
    /// What it does, for standard output.
    pub said: String,
    pub warnings: BTreeSet<String>,
    /// Each is a reason to ask whether to go on.
    pub doubts: Vec<String>,
    /// There is nothing to do, which Slurm counts as a failure.
    pub is_idle: bool,
}

impl Transaction {
    pub fn new(db: AccountingDb) -> Self {
        Self {
            db,
            reset: Vec::new(),
            said: String::new(),
            warnings: BTreeSet::new(),
            doubts: Vec::new(),
            is_idle: false,
        }
    }

    pub fn say(&mut self, line: impl Display) {
        self.said += &format!("{line}\n");
    }

    /// The heading and its lines, if there are any.
    pub fn list(&mut self, heading: &str, lines: impl IntoIterator<Item = impl Display>) {
        let lines: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
        if !lines.is_empty() {
            self.said += &format!(" {heading}\n{lines}");
        }
    }

    /// Says `instead` if nothing else has been said.
    pub fn or_idle(&mut self, instead: &str) -> Result<(), Error> {
        if self.said.is_empty() {
            self.say(instead);
            self.is_idle = true;
        }
        Ok(())
    }
}

impl Session {
    /// `work` may be called again, on newer associations. The user is asked again only if it then does something else.
    pub(super) fn change(&mut self, work: impl Fn(&mut Transaction) -> Result<(), Error>) -> Result<(), Error> {
        let mut agreed = None;
        let mut warned = BTreeSet::new();
        retry_if_outdated(|| {
            let before = self.adopted(false)?;
            let mut transaction = Transaction::new(before.clone());
            let worked =
                work(&mut transaction).and_then(|()| self.check_resources(&before.associations, &mut transaction));
            self.out.flush()?;
            for warning in transaction.warnings.difference(&warned) {
                say(NAME, format!("warning: {warning}"));
            }
            warned.append(&mut transaction.warnings);
            worked?;
            let edit =
                AssociationEdit { reset: transaction.reset.clone(), ..transaction.db.edit_of(&before.associations) };
            if transaction.is_idle || edit == AssociationEdit::default() {
                self.status |= u8::from(transaction.is_idle);
                return self.tell(&transaction);
            }
            if !self.options.immediate && agreed.as_ref() != Some(&transaction.said) {
                if !self.agrees(&transaction)? {
                    return Ok(writeln!(self.out, " Changes Discarded")?);
                }
                agreed = Some(transaction.said.clone());
            }
            self.send(before.version, edit)?;
            if self.options.immediate { self.tell(&transaction) } else { Ok(()) }
        })
    }

    pub(super) fn reconfigure(&mut self) -> Result<(), Error> {
        self.adopted(true).map(drop)
    }

    /// The associations, once the users whom the host has come to know have their uids. Not everybody may see to that.
    fn adopted(&mut self, must: bool) -> Result<AccountingDb, Error> {
        if self.options.read_only {
            return Err(SacctmgrError::ReadOnly.into());
        }
        retry_if_outdated(|| {
            let before = AccountingDb::read(&mut self.client)?;
            let mut after = before.clone();
            let names = after.adopt();
            if names.is_empty() {
                return Ok(before);
            }
            match self.send(before.version, after.edit_of(&before.associations)) {
                Err(error) if !must && error.refusal().is_some() && !is_outdated(&error) => return Ok(before),
                sent => sent?,
            }
            for name in names {
                say(NAME, format!("user {name} has a uid now"));
            }
            AccountingDb::read(&mut self.client)
        })
    }

    fn send(&mut self, version: u64, edit: AssociationEdit) -> Result<(), Error> {
        Ok(self.client.edit_associations(version, edit)?)
    }

    /// A limit on a resource that no node has is more often a slip than foresight.
    fn check_resources(&mut self, before: &Associations, transaction: &mut Transaction) -> Result<(), Error> {
        let named = |associations: &Associations| -> BTreeSet<String> {
            let limits = associations.associations.values().map(|each| &each.limits);
            let limits = limits.chain(associations.qos.values().map(|qos| &qos.limits)).flatten();
            limits.filter_map(|limit| limit.tres.clone()).filter(|name| name.contains('/')).collect()
        };
        let new = &named(&transaction.db.associations) - &named(before);
        if !new.is_empty() {
            let absent = &new - &associations::resources(&mut self.client)?;
            transaction
                .warnings
                .extend(absent.iter().map(|name| format!("the cluster has no {name} now, but the limit is kept")));
        }
        Ok(())
    }

    fn tell(&mut self, transaction: &Transaction) -> Result<(), Error> {
        if transaction.is_idle || !self.options.quiet {
            self.out.write_all(transaction.said.as_bytes())?;
        }
        Ok(())
    }

    fn agrees(&mut self, transaction: &Transaction) -> Result<bool, Error> {
        for doubt in &transaction.doubts {
            if !self.ask(&format!("{doubt}\nAre you sure you want to continue?"))? {
                return Ok(false);
            }
        }
        self.ask(&format!("{}Would you like to commit changes?", transaction.said))
    }

    fn ask(&mut self, question: &str) -> Result<bool, Error> {
        writeln!(self.out, "{question} (You have {SECONDS_TO_DECIDE} seconds to decide)")?;
        let input = io::stdin();
        loop {
            write!(self.out, "(N/y): ")?;
            self.out.flush()?;
            // Only a terminal is timed: from a pipe, the answer may have been read ahead already.
            let patience = Timespec { tv_sec: SECONDS_TO_DECIDE, tv_nsec: 0 };
            let is_late = input.is_terminal()
                && rustix::event::poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&patience)) == Ok(0);
            let answer = if is_late { None } else { super::line()? };
            if answer.is_none() || !input.is_terminal() {
                writeln!(self.out)?;
            }
            let answer = answer.ok_or(SacctmgrError::NoAnswer)?;
            match answer.trim_ascii().to_ascii_lowercase().as_slice() {
                b"y" | b"yes" => return Ok(true),
                b"" | b"n" | b"no" => return Ok(false),
                _ if input.is_terminal() => writeln!(self.out, "Y or N please")?,
                _ => {
                    return Err(SacctmgrError::UnclearAnswer.into());
                }
            }
        }
    }
}
