//! Settings that are valid, and yet do not do what they say. `stokehold status` and `stokehold doctor` both tell of
//! them.

use api::Cluster;
use model::Node;

pub struct Ineffective {
    pub subject: &'static str,
    pub said: String,
    /// A command.
    pub fix: String,
}

pub fn settings<'a>(cluster: &Cluster, nodes: impl Iterator<Item = &'a Node> + Clone) -> Vec<Ineffective> {
    let mut all = Vec::new();
    let mut add = |subject, said, fix: &str| all.push(Ineffective { subject, said, fix: fix.into() });
    for partition in &cluster.policy.partitions {
        if let Some(qos) = partition.qos.as_ref().filter(|qos| cluster.missing_qos.contains(qos)) {
            let said = format!("partition {} has the QOS {qos}, which does not exist", partition.name);
            add("partition", said, &format!("sudo sacctmgr add qos {qos}  # with its limits"));
        }
    }
    if let Some(fault) = &cluster.mail_fault {
        add("mail", format!("the last mail was not sent: {fault}"), "stokehold config  # and mend mail.program");
    }
    let power = &cluster.policy.power;
    let mut sleepers = nodes
        .clone()
        .filter(|node| !power.keep_awake.contains(&node.name) && !node.overrides.keep_awake.unwrap_or_default())
        .peekable();
    if power.idle_after_seconds.is_some() && sleepers.peek().is_some() && !sleepers.any(|node| power.can_sleep(node)) {
        let said = "power.idle-after is set, and no node has a means to be powered down and woken".into();
        add("power", said, "stokehold config  # and set power.suspend-program, or power.node-program on the nodes");
    }
    let mut failing = nodes.filter_map(|node| Some((&node.name, node.probes.failure()?)));
    if let Some((name, cause)) = failing.next() {
        let others =
            Some(failing.count()).filter(|count| *count > 0).map(|count| format!(", and probes on {count} more"));
        let said = format!("a probe fails on {name}{}: {cause}", others.unwrap_or_default());
        add("probes", said, &format!("stokehold config  # on {name}, and mend site.probes"));
    }
    all
}
