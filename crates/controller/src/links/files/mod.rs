//! Requests for the spool. The engine says who may have what, and never waits for the disk.

mod spool;
mod sweep;

use model::limits::{CHUNK_BYTES, NAME_BYTES};
use model::{BlobId, Job, Nothing, Refusal, RefusalKind};
use prost::Message;
use scheduler::Progress;
use store::spool::Offer;
use tokio::sync::oneshot;
use wire::file_reply::Kind as Answer;
use wire::file_request::Kind;
use wire::{Attempt, FileReply, FileRequest, GetChunk, KeptOutputs, OutputReport, PutChunk, bundle, reply};

pub use spool::{Bundle, Spool, digest};
pub(super) use sweep::sweep;

use super::Shared;
use crate::engine::transfer::{Asker, Fate};
use crate::engine::{Engine, Input};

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
    let offer = Offer { uid, bundle, id: &id, content: content.as_deref() };
    shared.spool.put(offer, Some(quota)).await.map(Answer::Stored)
}

async fn get(shared: &Shared, asker: Asker, GetChunk { bundle, id }: GetChunk) -> Result<Answer, Refusal> {
    check(&id, None)?;
    let (of, is_input) = match bundle.kind {
        Some(bundle::Kind::Inputs(of)) => (of, true),
        Some(bundle::Kind::Outputs(of)) => (of, false),
        _ => return Err(RefusalKind::AccessDenied.because("only a job's files can be read")),
    };
    let who = asker.clone();
    let token = match consult(shared, move |engine| engine.may_read(&who, of, is_input)).await? {
        Some(token) => token,
        None => {
            let kept = kept_record(shared, &asker, outputs(of)).await?.and_then(|job| job.spec.transfer.clone());
            kept.ok_or(RefusalKind::InvalidJob)?.bundle
        }
    };
    let bundle = if is_input { Bundle::Inputs(token) } else { outputs(of) };
    shared.spool.get(asker.uid, bundle, &id).await.map(Answer::Chunk)
}

/// Of outputs that are whole, and that the asker may have.
async fn kept_record(shared: &Shared, asker: &Asker, bundle: Bundle) -> Result<Option<Job>, Refusal> {
    Ok(shared.spool.record(asker.uid, bundle).await?.filter(|job| asker.is_at_origin(job)))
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
    let record = kept_record(shared, &asker, bundle).await?;
    if record.is_some() || matches!(bundle, Bundle::Inputs(_)) {
        shared.spool.remove(uid, bundle).await?;
    }
    let Some(record) = record else { return Ok(DONE) };
    // After a restart the engine would take the job's inputs for an upload, and leave them an hour.
    consult(shared, move |engine| {
        engine.claim_inputs(&record);
        Ok(DONE)
    })
    .await
}

async fn sent(shared: &Shared, asker: Asker, report: OutputReport) -> Result<Answer, Refusal> {
    let OutputReport { of, root, fault } = report;
    let who = asker.clone();
    let record = consult(shared, move |engine| engine.sender(&who, of).cloned()).await?;
    let fault = fault.map(|text| text.clipped(4 * NAME_BYTES));
    let progress = match root {
        None => Progress::Sent { root: None, fault },
        Some(root) => match store_root(shared, record, &root).await {
            Ok(root) => Progress::Sent { root: Some(root), fault },
            // The node still has the outputs, and asks again.
            Err(refusal) if matches!(refusal.kind, RefusalKind::Unavailable | RefusalKind::Limit) => {
                return Err(RefusalKind::Unavailable.because(refusal.detail));
            }
            Err(refusal) => Progress::Sent { root: None, fault: Some(refusal.to_string().into()) },
        },
    };
    consult(shared, move |engine| engine.ship(of, progress)).await.map(|()| DONE)
}

async fn store_root(shared: &Shared, mut job: Job, root: &[u8]) -> Result<BlobId, Refusal> {
    let id = digest(root);
    check(&id, Some(root))?;
    let (uid, bundle) = (job.uid, Bundle::Outputs(job.id, job.attempt));
    shared.spool.put(Offer { uid, bundle, id: &id, content: Some(root) }, None).await?;
    job.redact(true);
    job.shipment.get_or_insert_default().root = Some(id.clone());
    shared.spool.seal(uid, bundle, &job).await?;
    Ok(id)
}

async fn kept(shared: &Shared, asker: Asker, after: Attempt) -> Result<Answer, Refusal> {
    let uid = asker.uid;
    let bundles = shared.spool.bundles(uid).await?;
    let later = bundles.into_iter().map(|(bundle, _)| bundle).filter(move |bundle| *bundle > outputs(after));
    let idle: Vec<Bundle> = consult(shared, move |engine| {
        Ok(later.filter(|bundle| engine.fate(uid, *bundle) == Fate::Unclaimed).collect())
    })
    .await?;
    let mut page = KeptOutputs::default();
    let mut bytes = 0;
    for bundle in idle {
        if bytes >= PAGE_BYTES {
            break;
        }
        if let Some(job) = kept_record(shared, &asker, bundle).await? {
            bytes += job.encoded_len();
            page.jobs.push(job);
        }
    }
    Ok(Answer::Kept(page))
}
