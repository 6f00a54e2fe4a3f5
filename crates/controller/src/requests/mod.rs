//! Users' requests: who may ask, and those that change something.

mod crontab;
mod jobs;
mod space;
mod steps;

use api::{AssociationOrder, ClusterRequest, Request};
use model::{Actor, Caller, Gid, MarkKind, NodeOrder, Refusal, RefusalKind, Uid};
use proto::Message;
use scheduler::{Answer, Command, State};

pub use self::steps::{retry_steps, start_first_steps};
use crate::call::Call;
use crate::decider::Decider;
use crate::refusals;
use crate::replies::{HeldAnswer, Replies, WantedStep};
use crate::settings::Settings;

/// Owns no job and has no rights.
const NOBODY: Caller = Caller { uid: Uid(u32::MAX), gid: Gid(u32::MAX), groups: Vec::new() };

/// A compute node may read what anybody may, and drain itself. Otherwise it speaks only for the users of its jobs.
pub fn authorize(call: &mut Call, state: &State, settings: &Settings) -> Result<(), Refusal> {
    refusals::check_expiry(call.expires_ms, settings.started.instant)?;
    let Some(node) = &call.node else { return Ok(()) };
    let Err(refusal) = refusals::check_user_on_node(state, node, call.caller.uid) else { return Ok(()) };
    match &call.request {
        Request::Jobs(_)
        | Request::Nodes(_)
        | Request::Cluster
        | Request::Statistics
        | Request::Health
        | Request::Accounts(_)
        | Request::Associations(_)
        | Request::Tallies(_)
        | Request::FairShares(_) => call.caller = NOBODY,
        Request::NodeOrder(order) if only_drains(order, node) => {}
        _ => return Err(refusal),
    }
    Ok(())
}

fn only_drains(order: &NodeOrder, node: &str) -> bool {
    order.nodes == [node]
        && order.mark == Some(MarkKind::Drain)
        && !order.resume
        && !order.delete
        && order.power.is_none()
        && order.reboot.is_none()
        && !order.cancels_reboot
        && order.overrides == Default::default()
}

pub fn is_change(request: &Request) -> bool {
    matches!(
        request,
        Request::Submit(_)
            | Request::Order(_)
            | Request::CrontabOrder(_)
            | Request::NodeOrder(_)
            | Request::Step(_)
            | Request::AssociationOrder(_)
            | Request::ClusterOrder(_)
    )
}

/// A refusal is sent at once, and any other answer after the commit.
pub async fn carry_out(call: Call, decider: &mut Decider, replies: &mut Replies) {
    let Call { caller, host, request, repeated, screening, responder, .. } = call;
    let actor = Actor { uid: Some(caller.uid), host };
    let answer = match request {
        Request::Submit(mut submit) => {
            let token = submit.token;
            let first_step = submit.first_step.take().map(|step| WantedStep { caller: caller.clone(), token, step });
            let answer = jobs::submit(decider, caller, *submit, repeated, screening).await;
            if let (Ok(Answer::Submitted { job, .. }), Some(wanted)) = (&answer, first_step) {
                replies.first_steps.push((*job, wanted));
            }
            answer
        }
        _ if let Err(refusal) = screening => Err(refusal),
        Request::Order(order) => jobs::order(decider, actor, caller, order).await,
        Request::CrontabOrder(order) => {
            let answer = crontab::replace(decider, caller, order).await;
            answer.map(|answer| jobs::with_messages(answer, screening.unwrap_or_default()))
        }
        Request::Step(step) => return steps::create(decider, replies, caller, *step, responder),
        Request::NodeOrder(order) => answer_to(decider, actor, Command::NodeOrder { caller, order }),
        Request::AssociationOrder(AssociationOrder { token, version, edit }) => {
            answer_to(decider, actor, Command::EditAssociations { caller, token, version, edit })
        }
        Request::ClusterOrder(ClusterRequest { token, order }) => refusals::check_size("order", order.encoded_len())
            .and_then(|()| answer_to(decider, actor, Command::OrderCluster { caller, token, order })),
        _ => Err(RefusalKind::Unsupported.into()),
    };
    match answer {
        Ok(answer) => replies.answers.push(HeldAnswer { responder, answer, step_of: None }),
        Err(refusal) => responder.reply(refusal),
    }
}

fn answer_to(decider: &mut Decider, actor: Actor, command: Command) -> Result<Answer, Refusal> {
    Ok(decider.decide_as(Some(actor), command)?.answer)
}
