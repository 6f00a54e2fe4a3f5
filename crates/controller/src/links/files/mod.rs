//! Requests for the spool. The commit loop says who may have what, and never waits for the disk.

mod sweep;

use api::{Attempt, FileReply, FileRequest, GetChunk, KeptOutputs, OutputReport, PutChunk, Reply};
use model::limits::{CHUNK_BYTES, NAME_BYTES};
use model::{BlobId, JobContext, JobIdentity, Refusal, RefusalKind, Token};
use proto::Message;
use scheduler::{Command, Progress};
use store::spool::{Bundle, Offer};

pub use self::sweep::sweep;
use super::link::Shared;
use crate::blobs::digest;
use crate::consumers::transfer::{BundleUse, Requester};

const DONE: FileReply = FileReply::Done;
const PAGE_BYTES: usize = 512 << 10;

pub async fn serve(shared: &Shared, requester: Requester, request: FileRequest) -> Reply {
    let answer = match request {
        FileRequest::Put(chunk) => put(shared, requester, chunk).await,
        FileRequest::Get(chunk) => get(shared, requester, chunk).await,
        FileRequest::Discard(bundle) => discard(shared, requester, bundle).await,
        FileRequest::Sent(report) => sent(shared, requester, report).await,
        FileRequest::Stalled(report) => stalled(shared, requester, report).await,
        FileRequest::Kept(after) => kept(shared, requester, after).await,
    };
    answer.map_or_else(Reply::Refusal, Reply::Files)
}

fn check(id: &BlobId, content: Option<&[u8]>) -> Result<(), Refusal> {
    match content {
        _ if id.0.len() != 32 => Err(RefusalKind::InvalidRequest.because("a chunk is named by its SHA-256")),
        Some(content) if content.len() > CHUNK_BYTES => {
            Err(RefusalKind::InvalidRequest.because("a chunk is at most 1 MiB"))
        }
        _ => Ok(()),
    }
}

fn outputs(of: Attempt) -> Bundle {
    Bundle::Outputs(of.job, of.attempt)
}

async fn put(
    shared: &Shared,
    requester: Requester,
    PutChunk { bundle, id, content }: PutChunk,
) -> Result<FileReply, Refusal> {
    check(&id, content.as_deref())?;
    let uid = requester.uid;
    let allowed = shared.inbox.inspect(move |mut scope| match bundle {
        api::Bundle::Draft(token) => scope.spool.may_upload(&requester).map(|()| Bundle::Inputs(token)),
        api::Bundle::Outputs(of) => scope.spool.may_send_outputs(&requester, of).map(|_| outputs(of)),
        _ => Err(RefusalKind::AccessDenied.because("a job's inputs cannot be changed")),
    });
    let offer = Offer { uid, bundle: allowed.await?, id: &id, content: content.as_deref() };
    shared.spool.put(offer, Some(shared.settings().policy.transfer.quota)).await.map(FileReply::Stored)
}

async fn get(shared: &Shared, requester: Requester, GetChunk { bundle, id }: GetChunk) -> Result<FileReply, Refusal> {
    check(&id, None)?;
    let reader = requester.clone();
    let bundle = match bundle {
        api::Bundle::Inputs(of) => {
            let in_memory = shared.inbox.inspect(move |scope| scope.spool.may_read_inputs(&reader, of)).await?;
            match in_memory {
                Some(inputs) => Bundle::Inputs(inputs),
                None => Bundle::Inputs(inputs_of_kept(shared, &requester, of).await?),
            }
        }
        api::Bundle::Outputs(of) => {
            let in_memory = shared.inbox.inspect(move |scope| scope.spool.may_read_outputs(&reader, of)).await?;
            if in_memory.is_none() {
                inputs_of_kept(shared, &requester, of).await?;
            }
            outputs(of)
        }
        _ => return Err(RefusalKind::AccessDenied.because("only a job's files can be read")),
    };
    shared.spool.get(requester.uid, bundle, &id).await.map(FileReply::Chunk)
}

/// For an attempt that has left memory. It is refused unless its outputs are kept, and the requester may have them.
async fn inputs_of_kept(shared: &Shared, requester: &Requester, of: Attempt) -> Result<Token, Refusal> {
    let record = kept_record(shared, requester, outputs(of)).await?;
    let inputs = record.and_then(|job| Some(job.spec.options.transfer.as_ref()?.bundle));
    Ok(inputs.ok_or(RefusalKind::InvalidJob)?)
}

/// Of outputs that are whole, and that the requester may have.
async fn kept_record(shared: &Shared, requester: &Requester, bundle: Bundle) -> Result<Option<JobContext>, Refusal> {
    Ok(shared.spool.record(requester.uid, bundle).await?.filter(|job| requester.is_at_origin(&job.spec)))
}

async fn discard(shared: &Shared, requester: Requester, asked: api::Bundle) -> Result<FileReply, Refusal> {
    let uid = requester.uid;
    let bundle = match asked {
        api::Bundle::Draft(token) => Bundle::Inputs(token),
        api::Bundle::Outputs(of) => outputs(of),
        _ => return Err(RefusalKind::AccessDenied.because("a job's inputs go when it does")),
    };
    let uploader = requester.clone();
    let usage = shared.inbox.inspect(move |scope| {
        if let Bundle::Inputs(_) = bundle {
            scope.spool.may_upload(&uploader)?;
        }
        Ok(scope.spool.use_of(uid, bundle))
    });
    if usage.await? == BundleUse::InUse {
        return Err(RefusalKind::AccessDenied.because("a job still needs these files"));
    }
    let record = kept_record(shared, &requester, bundle).await?;
    if record.is_some() || matches!(bundle, Bundle::Inputs(_)) {
        shared.spool.remove(uid, bundle).await?;
    }
    let Some(record) = record else { return Ok(DONE) };
    // After a restart the job's inputs would be taken for an upload, and left for an hour.
    let claimed = shared.inbox.inspect(move |scope| {
        scope.spool.transfers.claim_inputs(record.uid, record.family(), &record.spec);
        Ok(DONE)
    });
    claimed.await
}

/// The node's outputs do not fit in the spool. The answer says whether it should wait longer.
async fn stalled(shared: &Shared, requester: Requester, report: OutputReport) -> Result<FileReply, Refusal> {
    let cause = report.fault.unwrap_or_default().clipped(NAME_BYTES);
    let recorded = shared.inbox.change(move |mut scope| {
        let job = scope.spool.sending_job(&requester, report.of)?;
        let waits = scope.spool.may_wait_for_space(job, scope.now);
        Ok((FileReply::Waits(waits), Some(progress_of(report.of, Progress::Stalled(cause)))))
    });
    recorded.await.map_err(ask_again_if_read_only)
}

async fn sent(shared: &Shared, requester: Requester, report: OutputReport) -> Result<FileReply, Refusal> {
    let OutputReport { of, root, fault } = report;
    let record = shared.inbox.inspect(move |mut scope| scope.spool.sending_job(&requester, of).cloned()).await?;
    let fault = fault.map(|text| text.clipped(4 * NAME_BYTES));
    let progress = match root {
        None => Progress::Sent { root: None, fault },
        Some(root) => match store_root(shared, record.context(), &root).await {
            Ok(root) => Progress::Sent { root: Some(root), fault },
            // The node still has the outputs, and asks again.
            Err(refusal) if matches!(refusal.kind, RefusalKind::Unavailable | RefusalKind::Limit) => {
                return Err(RefusalKind::Unavailable.because(refusal.detail));
            }
            Err(refusal) => Progress::Sent { root: None, fault: Some(refusal.to_string().into()) },
        },
    };
    shared.inbox.change(move |_| Ok((DONE, Some(progress_of(of, progress))))).await.map_err(ask_again_if_read_only)
}

fn progress_of(Attempt { job, attempt }: Attempt, progress: Progress) -> Command {
    Command::OutputProgress { job, attempt, progress }
}

/// A journal that cannot be written may recover, and the node keeps the outputs until then.
fn ask_again_if_read_only(refusal: Refusal) -> Refusal {
    if refusal.kind == RefusalKind::Storage { RefusalKind::Unavailable.because(refusal.detail) } else { refusal }
}

async fn store_root(shared: &Shared, mut job: JobContext, root: &[u8]) -> Result<BlobId, Refusal> {
    let id = digest(root);
    check(&id, Some(root))?;
    let uid = job.uid;
    let bundle = Bundle::Outputs(job.id, job.attempt);
    shared.spool.put(Offer { uid, bundle, id: &id, content: Some(root) }, None).await?;
    job.outputs.get_or_insert_default().root = Some(id.clone());
    shared.spool.seal(uid, bundle, &job).await?;
    Ok(id)
}

async fn kept(shared: &Shared, requester: Requester, after: Attempt) -> Result<FileReply, Refusal> {
    let uid = requester.uid;
    let bundles = shared.spool.bundles(uid).await?;
    let later = bundles.into_iter().map(|(bundle, _)| bundle).filter(move |bundle| *bundle > outputs(after));
    let unclaimed = shared.inbox.inspect(move |scope| {
        Ok(later.filter(|bundle| scope.spool.use_of(uid, *bundle) == BundleUse::Unclaimed).collect::<Vec<_>>())
    });
    let mut page = KeptOutputs::default();
    let mut bytes = 0;
    for bundle in unclaimed.await? {
        if bytes >= PAGE_BYTES {
            break;
        }
        if let Some(job) = kept_record(shared, &requester, bundle).await? {
            bytes += job.encoded_len();
            page.jobs.push(job);
        }
    }
    Ok(FileReply::Kept(page))
}
