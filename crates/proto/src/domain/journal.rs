//! Facts and snapshots.

use model::*;

use crate::{Convert, message, oneof, schema};

message!(Facts { facts });
oneof!(
    Event = schema::fact::Event {
        Configured,
        Submitted,
        Split,
        Job,
        Node,
        Recalled,
        Forgotten,
        Associations,
        Decayed,
        Partition,
        Reservation,
        Priced,
        Member,
        Crontab,
        Receipt,
        Mail,
        Epilog,
        Settings,
        Audited
    }
);
message!(Fact { at, event });
message!(Split { from, id, tasks });
oneof!(
    JobChange = schema::job_fact::Change {
        Amended,
        Held,
        Settled,
        Eligible,
        Accrues,
        Started,
        NodesLeft,
        NodeJoined,
        StepStarted,
        StepLimited,
        StepReported,
        StepStopped,
        StepEnded,
        Ended,
        Cleared,
        Requeued,
        Suspended,
        Preempted,
        Deferred,
        OutputsMoved,
        Signalled,
        SignalTaken,
        Logged,
        GpusMeasured,
        IdleGpusWarned;
        IdleGpuWarningWithdrawn,
        PrologPassed
    }
);
message!(JobFact { id, change });
message!(Amendment { spec, priority, throttle, admin_comment, order_token, rerun });
message!(StepReport { step, node, result });
message!(StepStop { step, state, by });
message!(StepEnd { step, state });
message!(StepLimit { step, time_limit });
message!(NodesLeft { nodes, closes_vacancies, rate });
message!(NodeJoined { on_node, replaces, position, rate });
message!(Requeue { hold, reruns });
message!(SignalTaken { node, number });
oneof!(NodeChange = schema::node_fact::Change {
    Registered, Lost, Marked, Faulted, Overridden, Probed, Powered, Rebooting;
    Deleted, RebootEnded
});
message!(NodeFact { name, change });
message!(MarkChange { mark });
message!(Receipt { token, name });

message!(Mail { id, subject, address, addresses_owner, environment });
oneof!(MailChange in change = schema::mail_change::Change { Posted, Sent });
message!(MailQueue { waiting, last_posted });

message!(SnapshotHead {
    policy,
    next_job,
    nodes,
    outcomes,
    arrays,
    associations,
    partitions,
    reservations,
    rates,
    members,
    crontabs,
    cron_zone,
    receipts,
    run_times,
    mail,
    cluster_settings,
    epilogs
});
message!(OldOutcomes { known, failed, started, ended, arrays });
message!(RunTimes { uid, seconds });
message!(AssociationSnapshot { entries, version, last_association, last_qos, usage, decayed });

/// Adds one fact to the encoding of [`Facts`] in `commit`.
pub fn append_fact(fact: &Fact, commit: &mut Vec<u8>) {
    prost::encoding::message::encode(1, &fact.to_encoded(), commit);
}
message!(OwedEpilog { id, job, environment });
oneof!(EpilogChange in kind = schema::epilog_change::Kind { Owed, Ran });
