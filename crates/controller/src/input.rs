//! What the links hand to the commit loop.

use api::Statistics;
use launch::{NodeGpuLoad, NodeHello, ProgramDone};
use model::{Actor, Load, Policy, Rates, Refusal, RefusalKind, Time};
use scheduler::{Command, State};
use store::journal::Follower;
use tokio::sync::{mpsc, oneshot};
use transport::Authority;

use crate::call::{Call, CallId, LinkId};
use crate::compute_links::ComputeLink;
use crate::consumers::accounting::Question;
use crate::consumers::transfer::SpoolAccess;

/// Tells a link that what it asked for is committed, or why it was refused.
pub type Confirmation = oneshot::Sender<Result<(), Refusal>>;

pub enum Input {
    Call(Box<Call>),
    CallerGone(CallId),
    GatewayGone(LinkId),
    ComputeConnected(Box<ComputeHello>),
    FromNode { link: LinkId, name: String, command: Box<Command> },
    Load { name: String, load: Load },
    Gpus { link: LinkId, name: String, report: NodeGpuLoad },
    ProgramEnded { host: String, report: ProgramDone },
    NodeGone { link: LinkId, name: String },
    DbdConnected { questions: mpsc::Sender<Question>, follower: oneshot::Sender<Follower> },
    Prices(Rates),
    Consult { work: Work, actor: Option<Actor>, confirmation: Confirmation },
    Scrape(oneshot::Sender<Statistics>),
}

pub struct ComputeHello {
    pub name: String,
    pub hello: NodeHello,
    pub protocol: u32,
    pub link: ComputeLink,
    pub confirmation: Confirmation,
}

/// What a link may look at, between the commit loop's other inputs.
pub struct Scope<'a> {
    pub state: &'a State,
    pub policy: &'a Policy,
    pub authority: &'a Authority,
    pub spool: SpoolAccess<'a>,
    pub now: Time,
}

type Work = Box<dyn FnOnce(Scope<'_>) -> Option<Command> + Send>;

/// The links' end of the commit loop's queue.
#[derive(Clone)]
pub struct Inbox(pub mpsc::Sender<Input>);

impl Inbox {
    /// The commit loop ends only with the term, and the links with it.
    pub async fn send(&self, input: Input) {
        let _ = self.0.send(input).await;
    }

    /// Has the commit loop run `work`, and returns once all that it saw is committed.
    pub async fn inspect<T: Send + 'static>(
        &self,
        work: impl FnOnce(Scope<'_>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.change(|scope| Ok((work(scope)?, None))).await
    }

    /// As [`Inbox::inspect`], and the command that `work` gives is committed too.
    pub async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(Scope<'_>) -> Result<(T, Option<Command>), Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.consult(None, work).await
    }

    /// As [`Inbox::change`], and the audit log is told who made it.
    pub async fn change_as<T: Send + 'static>(
        &self,
        actor: Actor,
        work: impl FnOnce(Scope<'_>) -> Result<(T, Option<Command>), Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.consult(Some(actor), work).await
    }

    async fn consult<T: Send + 'static>(
        &self,
        actor: Option<Actor>,
        work: impl FnOnce(Scope<'_>) -> Result<(T, Option<Command>), Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (result_sender, result) = oneshot::channel();
        let work = Box::new(move |scope: Scope<'_>| {
            let (result, command) = match work(scope) {
                Ok((value, command)) => (Ok(value), command),
                Err(refusal) => (Err(refusal), None),
            };
            let _ = result_sender.send(result);
            command
        });
        let (confirmation, confirmed) = oneshot::channel();
        self.send(Input::Consult { work, actor, confirmation }).await;
        let interrupted = |_| RefusalKind::Unavailable.because("the controller could not record it");
        confirmed.await.map_err(interrupted)??;
        result.await.map_err(interrupted)?
    }
}
