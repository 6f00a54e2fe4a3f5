//! Removes from the spool what no job needs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use model::{Refusal, Uid};

use super::consult;
use super::spool::{Bundle, aside, fault};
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
        let (began, spool) = (Instant::now(), shared.spool.clone());
        for uid in aside(move || spool.users().map_err(fault)).await.unwrap_or_default() {
            if let Err(refusal) = sweep_for(&shared, uid).await {
                tracing::warn!(%uid, "cannot clear out the spool: {refusal}");
            }
        }
        pause = (began.elapsed() * SHARE).clamp(PAUSE, LONGEST_PAUSE);
    }
}

async fn sweep_for(shared: &Shared, uid: Uid) -> Result<(), Refusal> {
    // Listed before the engine is asked, so that a job that comes in between is known to it.
    let shelf = shared.spool.shelf(uid);
    let (shelf, bundles) = aside(move || shelf.bundles().map(|bundles| (shelf, bundles)).map_err(fault)).await?;
    let (fates, keep) = consult(shared, move |engine| {
        let fates: Vec<_> = bundles.into_iter().map(|(bundle, age)| (bundle, age, engine.fate(uid, bundle))).collect();
        Ok((fates, Duration::from_secs(engine.transfer_policy().keep_seconds.into())))
    })
    .await?;
    let unwanted = aside(move || {
        let (mut unwanted, mut plans) = (Vec::new(), BTreeSet::new());
        // Outputs come first, as those that are kept need their job's plan.
        for (bundle, age, fate) in fates.into_iter().rev() {
            let is_wanted = match (bundle, fate) {
                (_, Fate::InUse) => true,
                (Bundle::Outputs(..), Fate::Unclaimed) if age < keep => {
                    let transfer = shelf.record(bundle).and_then(|job| job.spec.transfer);
                    transfer.inspect(|transfer| _ = plans.insert(transfer.bundle)).is_some()
                }
                (Bundle::Outputs(..), _) => false,
                (Bundle::Inputs(token), fate) => plans.contains(&token) || (fate == Fate::Unclaimed && age < ABANDONED),
            };
            unwanted.extend((!is_wanted).then_some(bundle));
        }
        Ok(unwanted)
    })
    .await?;
    for bundle in &unwanted {
        let bundle = *bundle;
        shared.spool.change(uid, move |store| store.remove(bundle).map_err(fault)).await?;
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
