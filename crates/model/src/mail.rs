//! Mail that is due to be sent.

use crate::Time;

/// One call of `mail.program` that is due.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mail {
    /// Compute runs the program once for each id, however many controllers ask.
    pub id: u64,
    pub subject: String,
    pub address: String,
    /// `address` is what follows the name of the job's owner.
    pub addresses_owner: bool,
    pub environment: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MailChange {
    Posted(Mail),
    /// The program has been run for the mail of this id.
    Sent(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MailQueue {
    /// The oldest first.
    pub waiting: Vec<Mail>,
    /// Reminders that fell due up to then have been posted.
    pub last_posted: Time,
}
