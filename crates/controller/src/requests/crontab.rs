//! A new crontab: its jobs are checked and stored as submissions are, and all are decided at once.

use api::{CronJob, CrontabOrder, Submit};
use model::{Caller, Refusal, RefusalKind, limits};
use proto::Message;
use scheduler::{Answer, Command, NewCrontab, Submission};

use super::space;
use crate::decider::Decider;
use crate::refusals::check_size;
use crate::{blobs, quota, time_zone};

pub async fn replace(decider: &mut Decider, caller: Caller, order: CrontabOrder) -> Result<Answer, Refusal> {
    let CrontabOrder { token, owner, text, jobs: submits } = order;
    if submits.len() > limits::CRONTAB_ENTRIES {
        return Err(
            RefusalKind::Limit.because(format!("the limit is {} entries in a crontab", limits::CRONTAB_ENTRIES))
        );
    }
    let mut jobs = Vec::new();
    let mut all_blobs = Vec::new();
    let mut growth = 0;
    let mut mail_warning = None;
    for CronJob { line, submit: Submit { token, request, payload, .. } } in submits {
        check_size("job's description", request.encoded_len())?;
        let payload = payload.ok_or(RefusalKind::NotBatch)?;
        payload.check()?;
        let (payload_ids, blobs) = blobs::split(payload);
        growth += quota::record_bytes(request.encoded_len());
        growth += blobs.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>();
        all_blobs.extend(blobs);
        mail_warning = mail_warning.or(decider.consumers.mail.warning(&request.options));
        jobs.push((line, Submission { token, request, payload_ids: Some(payload_ids), ..Submission::default() }));
    }
    if !jobs.is_empty() {
        space::check_growth(decider, owner.as_ref().unwrap_or(&caller).uid, growth).await?;
        decider.decide(Command::CronZone(time_zone::read()))?;
    }
    let mut decided = decider.decide(Command::Crontab { caller, new: NewCrontab { token, owner, text, jobs } })?;
    if decided.facts > 0 {
        decider.durable.stage_blobs(all_blobs);
    }
    if let Answer::Submitted { warnings, .. } = &mut decided.answer {
        warnings.extend(mail_warning);
    }
    Ok(decided.answer)
}
