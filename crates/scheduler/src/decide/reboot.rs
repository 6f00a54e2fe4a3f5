//! `scontrol reboot`: takes nodes through their reboots, so many at once.
//!
//! A node keeps its place among those until it is back and healthy, so a bad kernel stops the roll.

use model::{
    Mark, MarkChange, MarkKind, NextState, Node, NodeChange, NodeSpec, PowerState, Reboot, RebootOrder, RebootStage,
    Refusal, RefusalKind, Text, Time, Uid, limits,
};

use super::Draft;
use crate::nodes::Turn;

/// The most nodes that one decision moves on.
const SLICE: usize = 256;

impl Draft<'_> {
    pub(super) fn order_reboot(&mut self, node: &Node, by: Uid, order: &RebootOrder) -> Result<(), Refusal> {
        if node.power.state != PowerState::Awake || node.is_future() {
            return Ok(());
        }
        if !node.spec.can_reboot && !self.state.policy.reboots.has_program {
            return Err(RefusalKind::Unsupported.because(format!("{} has no site.reboot-program", node.name)));
        }
        let usual = if order.is_asap { "Reboot ASAP" } else { "Reboot requested" };
        let reason = order.reason.clone().filter(|reason| !reason.is_empty()).unwrap_or(usual.into());
        let mark =
            Mark { kind: MarkKind::Drain, reason: reason.clipped(limits::NAME_BYTES), at: self.now, by: Some(by) };
        let asked = Reboot { mark, is_asap: order.is_asap, next: order.next, ..Reboot::default() };
        let reboot = match &node.reboot {
            // An order that is repeated must not reboot it twice.
            Some(issued) if issued.stage == RebootStage::Issued => Reboot { next: order.next, ..issued.clone() },
            Some(before) if before.stage != RebootStage::Requested => Reboot { stage: RebootStage::Draining, ..asked },
            _ => asked,
        };
        self.record_node(&node.name, NodeChange::Rebooting(reboot.into()));
        Ok(())
    }

    pub(super) fn cancel_reboot(&mut self, node: &Node) -> Result<(), Refusal> {
        match node.reboot.as_ref().map(|reboot| reboot.stage) {
            Some(RebootStage::Issued) => {
                return Err(RefusalKind::InvalidNodeState.because(format!("{} is already rebooting", node.name)));
            }
            Some(_) => self.record_node(&node.name, NodeChange::RebootEnded),
            None => {}
        }
        Ok(())
    }

    fn move_reboot(&mut self, node: &Node, stage: RebootStage, reason: Option<String>) {
        let Some(mut reboot) = node.reboot.clone() else { return };
        reboot.stage = stage;
        reboot.mark.at = self.now;
        reboot.deadline = self.now.plus_seconds(self.state.policy.reboots.timeout_seconds.into());
        if let Some(reason) = reason {
            reboot.mark.reason = Text::from(reason).clipped(limits::NAME_BYTES);
        }
        self.record_node(&node.name, NodeChange::Rebooting(reboot.into()));
    }

    /// For a node that registers as `spec`. Whoever rebooted it, once is enough.
    pub(super) fn find_rebooted(&mut self, node: &Node, spec: &NodeSpec) {
        // The time of a boot is worked out from two clocks, and so wavers.
        let has_booted = spec.booted > node.spec.booted.plus_seconds(5);
        let is_new = spec.incarnation != node.spec.incarnation;
        if (has_booted && is_new) || (node.may_be_rebooting() && (has_booted || is_new)) {
            self.move_reboot(node, RebootStage::Checking, None);
        }
    }

    pub(super) fn reboot_failed(&mut self, name: &str, issued: Time, cause: &str) {
        let is_that = |reboot: &Reboot| reboot.stage == RebootStage::Issued && reboot.mark.at == issued;
        if let Some(node) = self.state.node(name).filter(|node| node.reboot.as_ref().is_some_and(is_that)) {
            self.move_reboot(node, RebootStage::Failed, Some(format!("Reboot failed: {cause}")));
        }
    }

    pub(super) fn follow_reboots(&mut self) {
        let state = self.state;
        let mut room = state.policy.reboots.at_once.unwrap_or(u32::MAX);
        for (turn, node) in state.hosts.reboots() {
            let Some(reboot) = &node.reboot else { continue };
            match turn {
                _ if self.decision.facts.len() >= SLICE => return,
                Turn::Due if reboot.stage == RebootStage::Checking => self.end_reboot(node, reboot),
                Turn::Due => self.move_reboot(node, RebootStage::Issued, None),
                Turn::Away(deadline) if deadline <= self.now => {
                    let seconds = deadline.seconds_since(reboot.mark.at);
                    self.reboot_failed(&node.name, reboot.mark.at, &format!("it was not back after {seconds} s"));
                }
                Turn::Away(_) | Turn::Waits => {}
                Turn::Idle | Turn::Busy if room == 0 => return,
                Turn::Idle => self.move_reboot(node, RebootStage::Issued, None),
                Turn::Busy => self.move_reboot(node, RebootStage::Draining, None),
            }
            room = room.saturating_sub(1);
        }
    }

    fn end_reboot(&mut self, node: &Node, reboot: &Reboot) {
        let change = match reboot.next {
            NextState::Unchanged => None,
            NextState::Resume => Some(MarkChange::default()),
            NextState::Down => Some(self.mark(MarkKind::Down, "Reboot complete".into(), reboot.mark.by)),
        };
        if let Some(change) = change {
            self.record_node(&node.name, NodeChange::Marked(change));
        }
        self.record_node(&node.name, NodeChange::RebootEnded);
    }
}
