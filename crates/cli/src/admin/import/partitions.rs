//! `PartitionName`, and the cluster-wide lines that become a setting of each partition.

use std::collections::BTreeMap;

use config::Layers;
use model::grammar::hostlist;

use super::{Import, NO_SETTING, ORIGIN, Pair, Severity, is_any, is_unlimited, overlay};
use crate::names;

const PARTITIONS: usize = 1000;

/// Those whose value is written the same way here, each after any that it must agree with.
const SAME: &[(&str, &str)] = &[
    ("default", "default"),
    ("state", "state"),
    ("maxtime", "max-time"),
    ("defaulttime", "default-time"),
    ("minnodes", "min-nodes"),
    ("maxnodes", "max-nodes"),
    ("defmempercpu", "default-memory-per-cpu"),
    ("defmempernode", "default-memory-per-node"),
    ("maxmempernode", "max-memory-per-node"),
    ("maxmempercpu", "max-memory-per-cpu"),
    ("defcpupergpu", "default-cpus-per-gpu"),
    ("defmempergpu", "default-memory-per-gpu"),
    ("suspendtime", "idle-after"),
    ("suspendtimeout", "suspend-timeout"),
    ("resumetimeout", "resume-timeout"),
    ("allowaccounts", "allow-accounts"),
    ("denyaccounts", "deny-accounts"),
    ("allowqos", "allow-qos"),
    ("denyqos", "deny-qos"),
    ("qos", "qos"),
    ("rootonly", "root-only"),
    ("disablerootjobs", "disable-root-jobs"),
    ("reqresv", "require-reservation"),
    ("allocnodes", "submit-hosts"),
    ("alternate", "alternate"),
    ("hidden", "hidden"),
    ("exclusiveuser", "exclusive-user"),
    ("exclusivetopo", "exclusive-topo"),
    ("prioritytier", "tier"),
    ("priorityjobfactor", "priority-factor"),
    ("gracetime", "grace-time"),
    ("tresbillingweights", "billing-weights"),
];
/// Those that keep users out.
const GATES: [&str; 6] = ["allowaccounts", "denyaccounts", "allowqos", "denyqos", "rootonly", "allocnodes"];
const MEMORY: [&str; 2] = ["defmempercpu", "defmempernode"];

fn alias(key: &str) -> &str {
    if key == "shared" { "oversubscribe" } else { key }
}

/// What the cluster-wide lines say of every partition.
struct Common {
    whole_nodes: bool,
    preempts_by_tier: bool,
}

impl Import {
    pub(super) fn add_partitions(&mut self, lines: Vec<(Pair, Vec<Pair>)>) {
        if lines.iter().all(|(head, _)| is_any(&head.value, &["default"])) {
            let why = "it only gives defaults, and no partition follows; the cluster gets `batch`, with every node";
            for (head, _) in &lines {
                self.lose(head, why);
            }
            return;
        }
        let whole_nodes = self.take("SelectType").is_some_and(|pair| pair.value.to_lowercase().ends_with("linear"));
        let preemption = self.take("PreemptType").filter(|pair| !pair.value.to_lowercase().ends_with("none"));
        let preempts_by_tier = preemption.as_ref().is_some_and(|pair| pair.value.to_lowercase().ends_with("_prio"));
        if let Some(pair) = preemption.filter(|_| !preempts_by_tier) {
            self.note(Severity::Changed, &pair, "give each QOS its Preempt and PreemptMode with `sacctmgr`");
        }
        let inherited = [
            "DefMemPerCPU",
            "DefMemPerNode",
            "MaxMemPerNode",
            "MaxMemPerCPU",
            "DefCpuPerGPU",
            "DefMemPerGPU",
            "PreemptMode",
        ];
        let inherited = inherited.into_iter().filter_map(|key| self.take(key)).collect();
        let mut defaults = overlay(&BTreeMap::new(), inherited, alias);
        let mut imported = Vec::new();
        for (head, pairs) in lines {
            let mut below = defaults.clone();
            if pairs.iter().any(|pair| is_any(&pair.key, &MEMORY)) {
                below.retain(|key, _| !is_any(key, &MEMORY));
            }
            let pairs = overlay(&below, pairs, alias);
            if is_any(&head.value, &["default"]) {
                defaults = pairs;
            } else if self.partitions.contains_key(&head.value) {
                self.lose(&head, "an earlier line has this name");
            } else if self.partitions.len() >= PARTITIONS {
                self.lose(&head, format!("the limit is {PARTITIONS} partitions"));
            } else if head.value.contains('.') {
                self.lose(&head, "a partition's name cannot have a dot in the settings");
            } else if self.admits(&head, &format!("partitions.{}.nodes", head.value), "all") {
                self.partition(&head, pairs, &Common { whole_nodes, preempts_by_tier });
                imported.push(head);
            }
        }
        self.choose_no_default(&imported);
        self.tell_of_default_billing(&imported);
    }

    /// Where the site has fair share, which would otherwise shift with no word.
    fn tell_of_default_billing(&mut self, partitions: &[Pair]) {
        let has_fair_share = self.settings.iter().any(|(key, value)| key == "priority.fair-share" && value != "0");
        let unweighted =
            partitions.iter().find(|head| !self.has(&format!("partitions.{}.billing-weights", head.value)));
        if let Some(head) = unweighted.filter(|_| has_fair_share) {
            let why = "with no TRESBillingWeights, a job is charged its largest share of a node's CPUs, memory or GPUs; \
                       `billing-weights: CPU=1` on each such partition charges as Slurm does";
            self.note(Severity::Changed, head, why);
        }
    }

    /// Where the settings name no default, the first partition becomes it. Slurm then has none.
    fn choose_no_default(&mut self, partitions: &[Pair]) {
        if self.settings.iter().any(|(key, value)| key.ends_with(".default") && value != "false") {
            return;
        }
        for head in partitions {
            self.set(&format!("partitions.{}.default", head.value), "false");
        }
        if let Some(first) = partitions.first() {
            let why = "no partition has Default=YES, so each gets `default: false`, and a job must name one";
            self.note(Severity::Changed, first, why);
        }
    }

    fn partition(&mut self, head: &Pair, mut pairs: BTreeMap<String, Pair>, common: &Common) {
        let key = |ours: &str| format!("partitions.{}.{ours}", head.value);
        // One whose nodes cannot be read gets none, and not all.
        let named = pairs.remove("nodes");
        let nodes = named.as_ref().and_then(|pair| self.node_list(pair)).unwrap_or(Some(Vec::new()));
        self.set(&key("nodes"), "none");
        if nodes.as_ref().is_none_or(|nodes| !nodes.is_empty()) {
            let list = nodes.as_ref().map_or_else(|| "all".to_owned(), hostlist::compress);
            self.carry(named.as_ref().unwrap_or(head), &key("nodes"), &list);
        }
        self.partitions.insert(head.value.clone(), nodes);
        if let Some(both) = pairs.remove("priority") {
            for name in ["prioritytier", "priorityjobfactor"] {
                pairs.entry(name.into()).or_insert_with(|| both.clone());
            }
        }
        for (allow, deny) in [("allowaccounts", "denyaccounts"), ("allowqos", "denyqos")] {
            // Here both would hold.
            if let Some(allow) = pairs.get(allow).filter(|pair| !is_any(&pair.value, &["all"])).cloned()
                && let Some(deny) = pairs.remove(deny)
            {
                self.note(Severity::Needless, &deny, format!("Slurm does not heed it beside {}", allow.key));
            }
        }
        let mut accepted = Layers::default();
        for (theirs, ours) in SAME {
            let Some(pair) = pairs.remove(*theirs) else { continue };
            let value = match *theirs {
                "defaulttime" if is_any(&pair.value, &["none"]) => continue,
                _ if theirs.contains("memper") && (pair.value == "0" || is_unlimited(&pair.value)) => continue,
                "defcpupergpu" if pair.value == "0" => continue,
                "suspendtime" if is_unlimited(&pair.value) || is_any(&pair.value, &["none"]) => "never".to_owned(),
                "maxtime" | "defaulttime" | "maxnodes" if is_unlimited(&pair.value) => "unlimited".to_owned(),
                "default" | "rootonly" | "hidden" if is_any(&pair.value, &["yes"]) => "true".to_owned(),
                "default" | "rootonly" | "hidden" if is_any(&pair.value, &["no", "0", "off", "n"]) => {
                    "false".to_owned()
                }
                "disablerootjobs" | "reqresv" if is_any(&pair.value, &["no"]) => continue,
                "disablerootjobs" | "reqresv" if is_any(&pair.value, &["yes"]) => "true".to_owned(),
                "allocnodes" if is_any(&pair.value, &["all"]) => continue,
                "tresbillingweights" => pair.value.clone(),
                _ => pair.value.to_ascii_lowercase(),
            };
            let mut tried = accepted.clone();
            match tried.set(&key(ours), &value, &ORIGIN).and_then(|()| tried.settings()) {
                Ok(settings) => {
                    if *theirs == "default" && value != "false" && settings.partitions.iter().any(|it| it.default) {
                        // As in Slurm, the last to say so is the default.
                        self.settings.retain(|(key, _)| !key.ends_with(".default"));
                    }
                    if *theirs == "qos" && value != "normal" {
                        self.note(Severity::Changed, &pair, "its limits hold only once `sacctmgr` has added this QOS");
                    }
                    self.set(&key(ours), &value);
                    accepted = tried;
                }
                Err(error) if is_any(theirs, &GATES) => {
                    self.lose(&pair, format!("{error}; the partition is left inactive, and not open to all"));
                    self.set(&key("state"), "inactive");
                }
                Err(config::Error::Value { source, .. }) => self.lose(&pair, source),
                Err(error) => self.lose(&pair, error),
            }
        }
        if common.whole_nodes {
            self.set(&key("exclusive"), "true");
        }
        for (theirs, pair) in pairs {
            match (theirs.as_str(), pair.value.to_ascii_lowercase().as_str()) {
                ("allowgroups", "all") | ("preemptmode", "off") => {}
                ("allowgroups", _) => self.allow_groups(&pair, &key("allow-groups")),
                ("oversubscribe", "exclusive") => self.set(&key("exclusive"), "true"),
                ("oversubscribe" | "lln", "no") => {}
                ("oversubscribe", _) if common.whole_nodes => self.lose(&pair, "jobs that get whole nodes share none"),
                ("oversubscribe", mode) => _ = self.carry(&pair, &key("oversubscribe"), mode),
                ("preemptmode", mode) if common.preempts_by_tier => _ = self.carry(&pair, &key("preempt-mode"), mode),
                ("preemptmode", _) => self.lose(&pair, "only preempt/partition_prio gives partitions a mode"),
                (_, value) if theirs.starts_with("max") && (is_unlimited(value) || value == "0") => {}
                _ => self.lose(&pair, NO_SETTING),
            }
        }
    }

    /// By number where this host knows the group, as the snap's hook may not.
    fn allow_groups(&mut self, pair: &Pair, key: &str) {
        let mut groups = Vec::new();
        for name in pair.value.split(',').filter(|name| !name.is_empty()) {
            let group = names::gid(name).map_or_else(|_| name.to_owned(), |gid| gid.to_string());
            if names::gid(name).is_err() {
                self.note(
                    Severity::Changed,
                    pair,
                    format!("this host has no group {name}; apply the file on one that has"),
                );
            }
            if !groups.contains(&group) {
                groups.push(group);
            }
        }
        self.set(key, &if groups.is_empty() { "0".to_owned() } else { groups.join(",") });
    }
}
