//! Removes from the spool what no job needs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use model::{Refusal, Uid};
use store::spool::Bundle;

use crate::consumers::transfer::BundleUse;
use crate::links::link::Shared;

const PAUSE: Duration = Duration::from_secs(1);
/// A large spool is swept less often: for no more than one part in so many of the time.
const PAUSE_PER_SWEEP_TIME: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// An upload that has stood still for this long, and that no job has claimed, has been given up.
const ABANDONED: Duration = Duration::from_secs(3600);

pub async fn sweep(shared: Arc<Shared>) {
    let mut pause = PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let began = Instant::now();
        for uid in shared.spool.users().await.unwrap_or_default() {
            if let Err(refusal) = sweep_for(&shared, uid).await {
                tracing::warn!(%uid, "cannot clear out the spool: {refusal}");
            }
        }
        pause = (began.elapsed() * PAUSE_PER_SWEEP_TIME).clamp(PAUSE, LONGEST_PAUSE);
    }
}

async fn sweep_for(shared: &Shared, uid: Uid) -> Result<(), Refusal> {
    // Listed before the commit loop is asked, so that a job that comes in between is known to it.
    let bundles = shared.spool.bundles(uid).await?;
    let uses = shared.inbox.inspect(move |scope| {
        let with_use = |(bundle, age)| (bundle, age, scope.spool.use_of(uid, bundle));
        Ok(bundles.into_iter().map(with_use).collect::<Vec<_>>())
    });
    let uses = uses.await?;
    let keep = Duration::from_secs(shared.settings().policy.transfer.keep_seconds.into());
    let mut unwanted = Vec::new();
    let mut plans = BTreeSet::new();
    // Outputs come first, as those that are kept need their job's plan.
    for (bundle, age, usage) in uses.into_iter().rev() {
        let is_wanted = match (bundle, usage) {
            (_, BundleUse::InUse) => true,
            (Bundle::Outputs(..), BundleUse::Unclaimed) if age < keep => {
                let transfer =
                    shared.spool.record(uid, bundle).await?.and_then(|job| job.spec.options.transfer.clone());
                plans.extend(transfer.as_ref().map(|transfer| transfer.bundle));
                transfer.is_some()
            }
            (Bundle::Outputs(..), _) => false,
            (Bundle::Inputs(token), usage) => {
                plans.contains(&token) || (usage == BundleUse::Unclaimed && age < ABANDONED)
            }
        };
        if !is_wanted {
            shared.spool.remove(uid, bundle).await?;
            unwanted.push(bundle);
        }
    }
    if unwanted.is_empty() {
        return Ok(());
    }
    let forgotten = shared.inbox.inspect(move |scope| {
        for bundle in unwanted {
            scope.spool.transfers.forget(uid, bundle);
        }
        Ok(())
    });
    forgotten.await
}
