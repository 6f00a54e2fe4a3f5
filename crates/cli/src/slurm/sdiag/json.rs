//! `sdiag --json`.

use api::Statistics;

use super::{cycles_per_minute, mean};
use crate::slurm::json::{Json, date, empty, object};

pub fn record(statistics: &Statistics) -> Json {
    let Statistics { jobs, planning, backfilling, .. } = statistics;
    object! {
        "parts_packed" => 1,
        "req_time" => date(Some(statistics.now)),
        "req_time_start" => date(Some(statistics.since)),
        "server_thread_count" => statistics.threads,
        "agent_queue_size" => statistics.node_backlog,
        "dbd_agent_queue_size" => statistics.accounts_backlog,
        "jobs_submitted" => jobs.submitted,
        "jobs_started" => jobs.started,
        "jobs_completed" => jobs.completed,
        "jobs_canceled" => jobs.cancelled,
        "jobs_failed" => jobs.failed,
        "jobs_pending" => statistics.pending,
        "jobs_running" => statistics.running,
        "job_states_ts" => date(Some(statistics.now)),
        "schedule_cycle_last" => planning.microseconds.last,
        "schedule_cycle_max" => planning.microseconds.max,
        "schedule_cycle_sum" => planning.microseconds.total,
        "schedule_cycle_total" => planning.microseconds.count,
        "schedule_cycle_mean" => mean(&planning.microseconds),
        "schedule_cycle_depth" => planning.depth.total,
        "schedule_cycle_mean_depth" => mean(&planning.depth),
        "schedule_cycle_per_minute" => cycles_per_minute(statistics),
        "schedule_queue_length" => statistics.pending,
        "bf_backfilled_jobs" => jobs.backfilled,
        "bf_last_backfilled_jobs" => jobs.backfilled,
        "bf_cycle_counter" => backfilling.microseconds.count,
        "bf_cycle_last" => backfilling.microseconds.last,
        "bf_cycle_max" => backfilling.microseconds.max,
        "bf_cycle_sum" => backfilling.microseconds.total,
        "bf_cycle_mean" => mean(&backfilling.microseconds),
        "bf_last_depth" => backfilling.depth.last,
        "bf_depth_sum" => backfilling.depth.total,
        "bf_depth_mean" => mean(&backfilling.depth),
        // Slurm always writes the rest. They count what does not exist here.
        "agent_count" => 0, "agent_thread_count" => 0, "gettimeofday_latency" => 0, "bf_backfilled_het_jobs" => 0,
        "bf_last_depth_try" => 0, "bf_depth_try_sum" => 0, "bf_depth_mean_try" => 0,
        "bf_queue_len" => 0, "bf_queue_len_sum" => 0, "bf_queue_len_mean" => 0,
        "bf_table_size" => 0, "bf_table_size_sum" => 0, "bf_table_size_mean" => 0,
        "bf_when_last_cycle" => date(None), "bf_active" => false,
        "rpcs_by_message_type" => empty(), "rpcs_by_user" => empty(),
    }
}
