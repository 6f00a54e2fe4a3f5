//! Removes from the spool what no job needs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use model::{Refusal, Uid};

use super::consult;
use super::spool::Bundle;
use crate::engine::transfer::Fate;
use crate::links::Shared;

const PAUSE: Duration = Duration::from_secs(1);
/// A large spool is swept less often: for no more than one part in so many of the time.
const SHARE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// An upload that has stood still for this long, and that no job has claimed, has been given up.
const ABANDONED: Duration = Duration::from_secs(3600);

pub async fn sweep(shared: Shared) {
    let mut pause = PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let began = Instant::now();
        for uid in shared.spool.users().await.unwrap_or_default() {
            if let Err(refusal) = sweep_for(&shared, uid).await {
                tracing::warn!(%uid, "cannot clear out the spool: {refusal}");
            }
        }
        pause = (began.elapsed() * SHARE).clamp(PAUSE, LONGEST_PAUSE);
    }
}

async fn sweep_for(shared: &Shared, uid: Uid) -> Result<(), Refusal> {
    // Listed before the engine is asked, so that a job that comes in between is known to it.
    let bundles = shared.spool.bundles(uid).await?;
    let (fates, keep) = consult(shared, move |engine| {
        let fates: Vec<_> = bundles.into_iter().map(|(bundle, age)| (bundle, age, engine.fate(uid, bundle))).collect();
        Ok((fates, Duration::from_secs(engine.transfer_policy().keep_seconds.into())))
    })
    .await?;
    let mut unwanted = Vec::new();
    let mut plans = BTreeSet::new();
    // Outputs come first, as those that are kept need their job's plan.
    for (bundle, age, fate) in fates.into_iter().rev() {
        let is_wanted = match (bundle, fate) {
            (_, Fate::InUse) => true,
            (Bundle::Outputs(..), Fate::Unclaimed) if age < keep => {
                let transfer = shared.spool.record(uid, bundle).await?.and_then(|job| job.spec.transfer.clone());
                plans.extend(transfer.as_ref().map(|transfer| transfer.bundle));
                transfer.is_some()
            }
            (Bundle::Outputs(..), _) => false,
            (Bundle::Inputs(token), fate) => plans.contains(&token) || (fate == Fate::Unclaimed && age < ABANDONED),
        };
        if !is_wanted {
            shared.spool.remove(uid, bundle).await?;
            unwanted.push(bundle);
        }
    }
    if unwanted.is_empty() {
        return Ok(());
    }
    consult(shared, move |engine| {
        engine.swept(uid, &unwanted);
        Ok(())
    })
    .await
}
