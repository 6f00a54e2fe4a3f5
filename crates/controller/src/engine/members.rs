//! Lets the links look at the members and change them, between the engine's other inputs.

use model::{MemberChange, Members, Policy, Refusal, Time};
use scheduler::Command;
use wire::daemon::Authority;

use super::{Engine, Verdict, now};

pub struct Sight<'a> {
    pub members: &'a Members,
    pub policy: &'a Policy,
    pub authority: &'a Authority,
    pub now: Time,
}

type Work = Box<dyn FnOnce(Sight<'_>) -> Result<Option<MemberChange>, Refusal> + Send>;

pub struct MemberErrand {
    pub work: Work,
    /// Told once all that `work` saw and changed is committed. Dropped if that fails.
    pub verdict: Verdict<()>,
}

impl Engine {
    pub(super) fn member_errand(&mut self, MemberErrand { work, verdict }: MemberErrand) {
        let members = self.ledger.state().members();
        let change = work(Sight { members, policy: &self.policy, authority: &self.authority, now: now() });
        match change.and_then(|change| change.map(|change| self.decide(Command::Member(change))).transpose()) {
            Ok(_) => self.sequel.member_verdicts.push(verdict),
            Err(refusal) => _ = verdict.send(Err(refusal)),
        }
    }
}
