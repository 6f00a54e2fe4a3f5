//! The spool as the links share it, one request at a time, with its faults as refusals.

use std::path::PathBuf;
use std::time::Duration;

use model::{BlobId, JobContext, Megabytes, Refusal, RefusalKind, Uid};
use proto::Message;
use store::spool::{Bundle, Offer, Put};
use tokio::sync::Mutex;

use crate::blobs::digest;
use crate::clock::wall_time;

/// Left free for the journal, where that shares the disk.
const RESERVE: Megabytes = Megabytes(512);

pub struct Spool {
    tables: Mutex<store::spool::Spool>,
    file: Option<PathBuf>,
}

fn fault(error: store::Error) -> Refusal {
    let kind = match &error {
        store::Error::Full => RefusalKind::Limit,
        error if error.is_transient() => RefusalKind::Unavailable,
        _ => RefusalKind::Internal,
    };
    kind.because(format!("the controller's spool: {error}"))
}

impl Spool {
    pub fn new(tables: store::spool::Spool) -> Self {
        Self { file: tables.file(), tables: tables.into() }
    }

    pub async fn users(&self) -> Result<Vec<Uid>, Refusal> {
        self.tables.lock().await.users().await.map_err(fault)
    }

    /// In order, each with how long it has been left alone.
    pub async fn bundles(&self, uid: Uid) -> Result<Vec<(Bundle, Duration)>, Refusal> {
        let bundles = self.tables.lock().await.bundles(uid).await.map_err(fault)?;
        let now = wall_time();
        Ok(bundles.into_iter().map(|(bundle, touched)| (bundle, now.since(touched))).collect())
    }

    pub async fn get(&self, uid: Uid, bundle: Bundle, id: &BlobId) -> Result<Vec<u8>, Refusal> {
        let chunk = self.tables.lock().await.get(uid, bundle, id).await.map_err(fault)?;
        if chunk.as_ref().is_some_and(|chunk| digest(chunk) != *id) {
            self.tables.lock().await.remove_chunk(uid, id).await.map_err(fault)?;
            return Err(
                RefusalKind::Internal.because("a chunk in the controller's spool is damaged; submit the job again")
            );
        }
        chunk.ok_or_else(|| RefusalKind::NotFound.because("the controller's spool does not have the job's files"))
    }

    /// The job as it was when its outputs were whole.
    pub async fn record(&self, uid: Uid, bundle: Bundle) -> Result<Option<JobContext>, Refusal> {
        let record = self.tables.lock().await.record(uid, bundle).await.map_err(fault)?;
        record.map(|record| JobContext::decode(&record[..]).map_err(|error| fault(error.into()))).transpose()
    }

    pub async fn seal(&self, uid: Uid, bundle: Bundle, record: &JobContext) -> Result<(), Refusal> {
        self.tables.lock().await.seal(uid, bundle, &record.encode_to_vec()).await.map_err(fault)
    }

    /// With no content, says whether the chunk was there to be had. With no quota, only a full disk refuses it.
    pub async fn put(&self, offer: Offer<'_>, quota: Option<Megabytes>) -> Result<bool, Refusal> {
        if offer.content.is_some_and(|content| digest(content) != *offer.id) {
            return Err(RefusalKind::InvalidRequest.because("a chunk does not match its SHA-256"));
        }
        if quota.is_some() && offer.content.is_some() && self.is_short_of_space() {
            return Err(RefusalKind::Limit.because(format!("the controller's disk has less than {RESERVE} free")));
        }
        let quota_bytes = quota.map_or(u64::MAX, Megabytes::bytes);
        match self.tables.lock().await.put(offer, quota_bytes, wall_time()).await.map_err(fault)? {
            Put::Stored => Ok(true),
            Put::Unknown => Ok(false),
            Put::OverQuota => Err(RefusalKind::Limit.because(format!(
                "your files in the controller's spool would pass transfer.quota, which is {}. They are your recent \
                 jobs' inputs, and the outputs that `stokehold output` lists",
                quota.unwrap_or_default()
            ))),
        }
    }

    fn is_short_of_space(&self) -> bool {
        self.file.as_deref().and_then(crate::quota::free_bytes).is_some_and(|free| free < RESERVE.bytes())
    }

    pub async fn remove(&self, uid: Uid, bundle: Bundle) -> Result<(), Refusal> {
        while !self.tables.lock().await.remove_some(uid, bundle).await.map_err(fault)? {}
        Ok(())
    }
}
