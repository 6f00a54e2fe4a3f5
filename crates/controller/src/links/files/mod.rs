//! Requests for the spool. The engine says who may have what, and never waits for the disk.

mod spool;
mod sweep;

use model::limits::{CHUNK_BYTES, NAME_BYTES};
use model::{BlobId, Nothing, Refusal, RefusalKind};
use prost::Message;
use scheduler::Progress;
use tokio::sync::oneshot;
use wire::file_reply::Kind as Answer;
use wire::file_request::Kind;
use wire::{Attempt, FileReply, FileRequest, GetChunk, KeptOutputs, OutputReport, PutChunk, bundle, reply};

pub use spool::{Bundle, Spool};
pub(super) use sweep::sweep;

use super::Shared;
use crate::engine::transfer::{Asker, Fate};
use crate::engine::{Engine, Input};
use spool::{aside, fault};

const DONE: Answer = Answer::Done(Nothing {});
const PAGE_BYTES: usize = 512 << 10;

/// Has the engine run `work`, and returns once what it saw and changed is committed.
async fn consult<T: Send + 'static>(
    shared: &Shared,
    work: impl FnOnce(&mut Engine) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let ((answer, answered), (verdict, judged)) = (oneshot::channel(), oneshot::channel());
    shared.tell(Input::Files(Box::new(move |engine| _ = answer.send(work(engine))), verdict)).await;
    let interrupted = |_| RefusalKind::Unavailable.because("the controller could not record it");
    judged.await.map_err(interrupted)??;
    answered.await.map_err(interrupted)?
}

pub(super) async fn serve(shared: &Shared, asker: Asker, request: FileRequest) -> reply::Kind {
    let answer = match request.kind {
        Some(Kind::Put(chunk)) => put(shared, asker, chunk).await,
        Some(Kind::Get(chunk)) => get(shared, asker, chunk).await,
        Some(Kind::Seal(token)) => seal(shared, asker, token).await,
        Some(Kind::Discard(bundle)) => discard(shared, asker, bundle).await,
        Some(Kind::Sent(report)) => sent(shared, asker, report).await,
        Some(Kind::Stalled(OutputReport { of, fault, .. })) => {
            let cause = fault.unwrap_or_default().clipped(NAME_BYTES);
            consult(shared, move |engine| engine.stall(&asker, of, cause)).await.map(Answer::Waits)
        }
        Some(Kind::Kept(after)) => kept(shared, asker, after).await,
        None => Err(RefusalKind::Unsupported.because("the controller is of an earlier release")),
    };
    answer.map_or_else(reply::Kind::Refusal, |kind| reply::Kind::Files(FileReply { kind: Some(kind) }))
}

fn check(id: &BlobId, content: Option<&[u8]>) -> Result<(), Refusal> {
    match content {
        _ if id.0.len() != 32 => Err(RefusalKind::Other.because("a chunk is named by its SHA-256")),
        Some(content) if content.len() > CHUNK_BYTES => Err(RefusalKind::Other.because("a chunk is at most 1 MiB")),
        _ => Ok(()),
    }
}

fn outputs(of: Attempt) -> Bundle {
    Bundle::Outputs(of.job, of.attempt)
}

async fn put(shared: &Shared, asker: Asker, PutChunk { bundle, id, content }: PutChunk) -> Result<Answer, Refusal> {
    check(&id, content.as_deref())?;
    let uid = asker.uid;
    let (bundle, quota) = consult(shared, move |engine| {
        let bundle = match bundle.kind {
            Some(bundle::Kind::Draft(token)) => engine.may_draft(&asker).map(|()| Bundle::Inputs(token)),
            Some(bundle::Kind::Outputs(of)) => engine.may_send(&asker, of).map(|()| outputs(of)),
            _ => Err(RefusalKind::AccessDenied.because("a job's inputs cannot be changed")),
        };
        Ok((bundle?, engine.transfer_policy().quota))
    })
    .await?;
    shared
        .spool
        .change(uid, move |store| store.put(bundle, &id, content.as_deref(), Some(quota)))
        .await
        .map(Answer::Stored)
}

async fn get(shared: &Shared, asker: Asker, GetChunk { bundle, id }: GetChunk) -> Result<Answer, Refusal> {
    check(&id, None)?;
    let (of, is_input) = match bundle.kind {
        Some(bundle::Kind::Inputs(of)) => (of, true),
        Some(bundle::Kind::Outputs(of)) => (of, false),
        _ => return Err(RefusalKind::AccessDenied.because("only a job's files can be read")),
    };
    let (shelf, who) = (shared.spool.shelf(asker.uid), asker.clone());
    let known = consult(shared, move |engine| engine.may_read(&who, of, is_input)).await?;
    aside(move || {
        let kept = || shelf.record(outputs(of)).filter(|job| asker.is_at_origin(job))?.spec.transfer;
        let token = known.or_else(|| kept().map(|transfer| transfer.bundle)).ok_or(RefusalKind::InvalidJob)?;
        shelf.get(if is_input { Bundle::Inputs(token) } else { outputs(of) }, &id).map(Answer::Chunk)
    })
    .await
}

async fn seal(shared: &Shared, asker: Asker, token: model::Token) -> Result<Answer, Refusal> {
    let uid = asker.uid;
    consult(shared, move |engine| engine.may_draft(&asker)).await?;
    shared.spool.change(uid, move |store| store.seal(Bundle::Inputs(token), None).map_err(fault)).await.map(|()| DONE)
}

async fn discard(shared: &Shared, asker: Asker, asked: wire::Bundle) -> Result<Answer, Refusal> {
    let (uid, who) = (asker.uid, asker.clone());
    let bundle = match asked.kind {
        Some(bundle::Kind::Draft(token)) => Bundle::Inputs(token),
        Some(bundle::Kind::Outputs(of)) => outputs(of),
        _ => return Err(RefusalKind::AccessDenied.because("a job's inputs go when it does")),
    };
    let fate = consult(shared, move |engine| {
        matches!(bundle, Bundle::Inputs(_)).then(|| engine.may_draft(&who)).transpose()?;
        Ok(engine.fate(uid, bundle))
    });
    if fate.await? == Fate::InUse {
        return Err(RefusalKind::AccessDenied.because("a job still needs these files"));
    }
    let remove = move |store: &mut spool::Store<'_>| {
        let record = store.shelf.record(bundle).filter(|job| asker.is_at_origin(job));
        if record.is_some() || matches!(bundle, Bundle::Inputs(_)) {
            store.remove(bundle).map_err(fault)?;
        }
        Ok(record)
    };
    let Some(record) = shared.spool.change(uid, remove).await? else { return Ok(DONE) };
    // After a restart the engine would take the job's inputs for an upload, and leave them an hour.
    consult(shared, move |engine| {
        engine.claim_inputs(&record);
        Ok(DONE)
    })
    .await
}

async fn sent(shared: &Shared, asker: Asker, report: OutputReport) -> Result<Answer, Refusal> {
    let (OutputReport { of, root, fault: missing }, who) = (report, asker.clone());
    let mut record = consult(shared, move |engine| engine.sender(&who, of).cloned()).await?;
    let (id, mut missing) = (root.as_deref().map(spool::digest), missing.map(|text| text.clipped(4 * NAME_BYTES)));
    let mut stored = None;
    if let Some(id) = id {
        check(&id, root.as_deref())?;
        record.redact(true);
        record.shipment.get_or_insert_default().root = Some(id.clone());
        let store = shared.spool.change(asker.uid, move |store| {
            store.put(outputs(of), &id, root.as_deref(), None)?;
            store.seal(outputs(of), Some(&record)).map(|()| id).map_err(fault)
        });
        stored = store.await.inspect_err(|refusal| missing = Some(refusal.to_string().into())).ok();
    }
    let progress = Progress::Sent { root: stored, fault: missing };
    consult(shared, move |engine| engine.ship(of, progress)).await.map(|()| DONE)
}

async fn kept(shared: &Shared, asker: Asker, after: Attempt) -> Result<Answer, Refusal> {
    let (uid, shelf) = (asker.uid, shared.spool.shelf(asker.uid));
    let (shelf, bundles) = aside(move || shelf.bundles().map(|bundles| (shelf, bundles)).map_err(fault)).await?;
    let later = bundles.into_iter().map(|(bundle, _)| bundle).filter(move |bundle| *bundle > outputs(after));
    let idle: Vec<Bundle> = consult(shared, move |engine| {
        Ok(later.filter(|bundle| engine.fate(uid, *bundle) == Fate::Unclaimed).collect())
    })
    .await?;
    aside(move || {
        let mut page = KeptOutputs::default();
        let (mut jobs, mut bytes) = (idle.into_iter().filter_map(|bundle| shelf.record(bundle)), 0);
        while let Some(job) = jobs.find(|job| asker.is_at_origin(job)).filter(|_| bytes < PAGE_BYTES) {
            bytes += job.encoded_len();
            page.jobs.push(job);
        }
        Ok(Answer::Kept(page))
    })
    .await
}
