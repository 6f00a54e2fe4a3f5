//! How this crate's types are encoded. The schema is in `crates/proto/proto`.

use model::{Allocation, JobContext, NodeSeries, limits};
use proto::{Convert, DecodeError, enumeration, message, oneof, schema};

use crate::gpus::{GpuRecord, GpuReport, GpuWatch, HostGpu};
use crate::program::JobTmp;
use crate::stream::{
    Abort, Greeting, Input, Item, Keys, Output, Packet, Pair, TaskEnd, TunnelEvent, TunnelItem, WindowSize,
};
use crate::{
    AssignedStep, Assignment, CacheRequest, Fault, FromNode, FromStep, ImageCache, JobGpuLoad, JobKey, Launch,
    NodeCleared, NodeGpuLoad, NodeHello, Occasion, ProgramCall, ProgramDone, ProgramFailure, ProgramOutcome,
    ProgramReport, SampleAnswer, SampleRequest, SignalDelivery, SignalReceipt, SiteProgram, StepCredentials, StepEnded,
    StepHello, StepKey, StepPayload, StepSample, StepSignal, Stop, Succession, ToStep, TransferOrder,
};

message!(JobKey { job, attempt });
message!(StepKey { job, attempt, step });

message!(NodeHello { spec, fault, probes, offers_nothing, filesystem_domain, settings });
message!(StepPayload { step, payload, damage });
message!(SignalDelivery { key, step, order, number, message });
message!(SignalReceipt { key, number });
message!(SampleRequest { id, key, step });
oneof!(FromNode in kind = schema::from_node::Kind {
    StepEnded, TimedOut, Cleared, Fault, Sampled, Load, Program, SignalTaken, Gpus
});
message!(NodeCleared { job, attempt, gpu_usage });
message!(NodeGpuLoad { load, jobs });
message!(JobGpuLoad { key, load, is_preparing, idle_seconds, warned_seconds });
message!(StepEnded { key, step, result, timed_out });
message!(Fault { reason });
message!(SampleAnswer { id, usage });

message!(StepCredentials { socket, key, secret });
message!(Succession { credentials, name });
message!(StepHello { key, secret, started, stream, for_cache });
oneof!(ToStep in kind = schema::to_step::Kind { Launch, Signal, Stop, OpenStream, Sample, Run, Notice, Succeed; Kill, Dismiss });
message!(Launch {
    job,
    step,
    node,
    cluster,
    payload,
    gateway_socket,
    controllers,
    inventory,
    network,
    host_cpus,
    gpu_maker,
    tmp_folder,
    image_cache,
    filesystem_domain,
    damage,
    defaults,
    task_prolog,
    task_epilog
});
message!(ImageCache { folder, size });
message!(StepSignal { signal, leaders_only });
message!(Stop { state, at, abrupt, is_for_idle_gpus });
oneof!(FromStep in kind = schema::from_step::Kind { Finished, Sampled, Ran; MayStay });
message!(StepSample { id, usage });
oneof!(CacheRequest in kind = schema::cache_request::Kind { Want, Give });

message!(SiteProgram { argv, environment, timeout_seconds, lingers, addresses_owner, transfer, removes, serves });
message!(JobTmp { folder, uid, gid });
message!(ProgramOutcome { failure, output, errors, is_cut });
message!(ProgramCall { id, program, reboots });
oneof!(ProgramReport in kind = schema::program_report::Kind { Done, Probes, PrologFailed, EpilogFailed });
message!(ProgramDone { id, failure });
message!(ProgramFailure { job, attempt, cause, is_nodes_fault });
enumeration!(Occasion = schema::transfer_order::Occasion { Delivery, Start, End, Rescue });
message!(TransferOrder { occasion, job });

message!(GpuWatch { interval_seconds, detects, files, root });
message!(HostGpu { address, is_amd, model, mig_profile, memory, uuid, files, cpus, peers, switch_links, fault });
message!(GpuReport { gpus, readings, missing_files, nvml_failure });
message!(GpuRecord { gpus, declared_count });

message!(Greeting { session });
oneof!(optional Item = schema::packet::Item {
    Credit, Keys, Tunnel, Start, Input, Signal, Resize, Unread, Output, Notice, Ended, Abort, End;
    Barrier, Stopping, HangUp, Bye, InputClosed
});
message!(Packet { received, number, item });
message!(WindowSize { rows, columns });
message!(Input { bytes, rank });
message!(Output { rank, is_error, bytes });
message!(TaskEnd { rank, exit, core_dumped, out_of_memory, unlaunched });
message!(TunnelItem { tunnel, event });
oneof!(TunnelEvent = schema::tunnel_item::Event { Opened, Data, Credit; Closed });
message!(Keys { pairs });
message!(Pair { key, value });
message!(Abort { reason, status });

/// Every node of a wide job is sent all of its allocations, so those go as series of like nodes.
impl Convert for Assignment {
    type Encoded = schema::Assignment;

    fn to_encoded(&self) -> Self::Encoded {
        let mut job = self.job.clone();
        let mut steps = self.steps.clone();
        let fold = |allocation: &mut Allocation| schema::FoldedAllocation {
            series: std::mem::take(allocation).nodes.series().iter().map(Convert::to_encoded).collect(),
        };
        let allocations = allocations_in(&mut job, &mut steps).into_iter().map(fold).collect();
        schema::Assignment {
            job: job.to_encoded(),
            steps: steps.to_encoded(),
            allocations,
            payloads: self.payloads.to_encoded(),
            now: self.now.to_encoded(),
            runs_out: self.runs_out.to_encoded(),
            suspended: self.suspended.to_encoded(),
            suspended_ms: self.suspended_ms,
            preemption: self.preemption.to_encoded(),
            kill_grace_seconds: self.kill_grace_seconds,
            idle_gpu_warning: self.idle_gpu_warning.to_encoded(),
            is_private: self.is_private,
            step_defaults: self.step_defaults.to_encoded(),
        }
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        let mut job = JobContext::from_encoded(encoded.job)?;
        let mut steps = Vec::from_encoded(encoded.steps)?;
        for (allocation, folded) in allocations_in(&mut job, &mut steps).into_iter().zip(encoded.allocations) {
            let nodes = Vec::from_encoded(folded.series)?.into_iter().flat_map(NodeSeries::nodes);
            *allocation = Vec::from_iter(nodes.take(limits::HOSTS)).into();
        }
        Ok(Self {
            job,
            steps,
            payloads: Convert::from_encoded(encoded.payloads)?,
            now: Convert::from_encoded(encoded.now)?,
            runs_out: Convert::from_encoded(encoded.runs_out)?,
            suspended: Convert::from_encoded(encoded.suspended)?,
            suspended_ms: encoded.suspended_ms,
            preemption: Convert::from_encoded(encoded.preemption)?,
            kill_grace_seconds: encoded.kill_grace_seconds,
            idle_gpu_warning: Convert::from_encoded(encoded.idle_gpu_warning)?,
            is_private: encoded.is_private,
            step_defaults: Convert::from_encoded(encoded.step_defaults)?,
        })
    }
}

impl proto::Message for Assignment {}

fn allocations_in<'a>(job: &'a mut JobContext, steps: &'a mut [AssignedStep]) -> Vec<&'a mut Allocation> {
    let mut all = vec![&mut job.allocation];
    all.extend(job.components.iter_mut().map(|component| &mut component.allocation));
    for AssignedStep { step, .. } in steps {
        all.push(&mut step.allocation);
        all.extend(step.spec.world.iter_mut().map(|part| &mut part.allocation));
    }
    all
}

message!(AssignedStep { step, stopping, is_abrupt });

#[cfg(test)]
mod tests {
    use proto::Message;

    use super::*;

    #[test]
    fn a_code_that_this_release_does_not_know_is_refused() {
        let mut bytes = TransferOrder { occasion: Occasion::Rescue, ..TransferOrder::default() }.encode_to_vec();
        assert_eq!(TransferOrder::decode(&bytes).unwrap().occasion, Occasion::Rescue);
        assert_eq!(bytes[..2], [1 << 3, 3]);
        bytes[1] = 99;
        assert_eq!(TransferOrder::decode(&bytes), Err(DecodeError::UnknownCode { enumeration: "Occasion", code: 99 }));
    }

    #[test]
    fn a_packet_with_an_item_of_an_unknown_kind_keeps_its_number() {
        let packet = Packet { number: Some(4), ..Packet::default() };
        // The tag 1000, with the value 1.
        let bytes = [packet.encode_to_vec(), vec![0xc0, 0x3e, 1]].concat();
        assert_eq!(Packet::decode(&bytes), Ok(packet));
    }
}
