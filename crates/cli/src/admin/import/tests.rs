use config::Settings;

use super::*;

/// The first file is imported. Returns what its YAML loads as, the YAML, and the report.
fn imported(files: &[(&str, impl AsRef<[u8]>)]) -> (Settings, String, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files.iter() {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let import = Import::of(&folder.path().join(files[0].0)).unwrap();
    let mut layers = Layers::default();
    layers.add_document(import.document().as_bytes(), &ORIGIN).unwrap();
    let report = import.report().replace(&format!("{}/", folder.path().display()), "");
    (layers.settings().unwrap(), import.document(), report)
}

fn one(text: &str) -> (Settings, String, String) {
    imported(&[("slurm.conf", text)])
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts.iter() {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
}

#[test]
fn includes_are_followed_and_one_that_cannot_be_is_listed() {
    let main = "ClusterName=Lab\nINCLUDE %c.conf\ninclude /no/such/parts.conf\nInclude gone.conf\nInclude x*.conf";
    let (settings, _, report) = imported(&[
        ("slurm.conf", main),
        ("lab.conf", "killwait = 7 # seconds\r\nInclude slurm.conf\r\nTaskProlog=/a\\#b\r\n"),
        ("parts.conf", "PartitionName=p \\ # more\n  Nodes=\"a[1-2]\" AllowQos= LLN=YES\\"),
        ("x1.conf", "MinJobAge=9\n{% if x %}"),
    ]);
    assert_eq!((settings.controller.kill_grace_seconds, settings.controller.min_job_age_seconds), (7, 9));
    assert_eq!(settings.partitions[0].nodes.as_ref().unwrap().names, ["a1", "a2"]);
    has(&report, &["lab.conf:2: not carried over", "includes itself", "lab.conf:3: not carried over: TaskProlog=/a#b"]);
    has(&report, &["slurm.conf:3: changed", "slurm.conf:4: not carried", "parts.conf:1: not carried over: LLN=YES"]);
    has(&report, &["x1.conf:2: not carried over: {% if x %}"]);
}

#[test]
fn defaults_add_up_and_hold_for_the_lines_after_them() {
    let (settings, ..) =
        one("DefMemPerCPU=100\nPartitionName=007 Default=YES\nPartitionName=DEFAULT MaxTime=30 Nodes=ALL\n\
         PartitionName=default Priority=5\nPartitionName=B DefMemPerNode=900 Default=yes Shared=EXCLUSIVE");
    let [first, second] = &settings.partitions[..] else { panic!() };
    assert_eq!((first.name.as_str(), first.default, first.max_time.seconds()), ("007", false, None));
    assert_eq!((first.default_memory_per_cpu.unwrap().0, first.nodes.as_ref().unwrap().names.len()), (100, 0));
    assert_eq!((second.default, second.max_time.seconds(), second.tier), (true, Some(1800), Some(5)));
    assert!(second.exclusive && second.nodes.is_none() && second.default_memory_per_cpu.is_none());
}

#[test]
fn priority_keeps_slurms_units_and_its_weights_of_zero() {
    let priority = one("PriorityWeightAge=5 PriorityMaxAge=90\nPriorityDecayHalfLife=14-0").0.priority;
    assert_eq!((priority.weights.age, priority.weights.fair_share), (Some(5), Some(0)));
    assert_eq!((priority.max_age_seconds, priority.half_life_seconds), (5400, 14 * 86_400));
    assert_eq!(one("PriorityWeightAge=5\nPriorityType=priority/basic").0.priority.weights.age, Some(0));
}

#[test]
fn cloud_nodes_become_a_pool_and_the_others_a_command() {
    let (settings, yaml, _) =
        one("SuspendProgram=/down\nResumeProgram=/up\nSuspendTime=600\nSuspendExcNodes=n[1-2]:1,n4\n\
         NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=9000\nNodeName=n[1-4] Feature=ib MemSpecLimit=1000\n\
         NodeName=c[1-3] State=CLOUD Gres=gpu:t4:1\nNodeSet=fast Feature=ib\nPartitionName=p Nodes=fast,c1");
    let power = settings.policy().power;
    assert_eq!(
        (power.idle_after_seconds, power.pools[0].nodes.len(), power.pools[0].spec.inventory.cpus),
        (Some(600), 3, 8)
    );
    assert_eq!(power.keep_awake, ["n1", "n2", "n4"]);
    has(
        &yaml,
        &["nodes: c1,n[1-4]", "n[1-4]: snap set stokehold compute.cpus=8 compute.memory=8000 compute.features=ib"],
    );
}

#[test]
fn what_cannot_hold_is_listed_and_never_opens_a_partition() {
    let (settings, _, report) =
        one("PartitionName=p Nodes=n[1- AllowGroups=no-such-group MaxTime=5 DefaultTime=10 MaxNodes=x\n\
         AccountingStoragePass=hunter2\nSchedulerParameters=defer,kill_invalid_depend");
    let partition = &settings.partitions[0];
    assert_eq!((partition.nodes.as_ref().unwrap().names.len(), &partition.allow_groups[..]), (0, &[model::Gid(0)][..]));
    assert!(settings.controller.kill_on_invalid_dependency && !report.contains("hunter2"));
    has(&report, &["over: Nodes=", "over: AllowGroups=", "over: DefaultTime=10", "over: MaxNodes=x", "=defer:"]);
}

#[test]
fn what_would_mean_something_else_here_is_left_out_or_told_of() {
    let (settings, _, report) = one("MinJobAge=0\nResumeProgram=/up\nNodeName=c1 CPUs=2 State=CLOUD\n\
         PartitionName=p AllowAccounts=a DenyAccounts=b AllowQos=ALL DenyQos=low QOS=capped");
    let partition = &settings.partitions[0];
    assert_eq!((settings.controller.min_job_age_seconds, partition.deny_accounts.len()), (300, 0));
    assert_eq!(partition.deny_qos, ["low"]);
    has(&report, &["over: MinJobAge=0", "needed: DenyAccounts=b", "changed: QOS=capped", "it needs RealMemory"]);
}

#[test]
fn a_value_that_is_not_utf_8_is_listed_and_never_used() {
    let text = b"# caf\xe9\nProlog=/etc/caf\xe9.sh KillWait=7 # \xe9\nPartitionName=p AllowAccounts=\xe9quipe\n\
                 PartitionName=\xe9 MaxTime=5\nPartitionName=q AllowQos=a|b";
    let (settings, yaml, report) = imported(&[("slurm.conf", text)]);
    assert!(!yaml.contains("prolog") && settings.controller.kill_grace_seconds == 7, "{yaml}");
    assert!(settings.partitions.iter().map(|partition| partition.state).eq([model::PartitionState::Inactive; 2]));
    has(&report, &["slurm.conf:2: not carried over: Prolog: its value is not UTF-8", ":3: not carried over: AllowA"]);
    has(&report, &[":4: not carried over: PartitionName: its value"]);
}

#[test]
fn with_no_default_in_the_file_no_partition_becomes_it() {
    let (settings, _, report) =
        one("PartitionName=maintenance Hidden=YES\nPartitionName=work Default=NO\nPartitionName=batch");
    assert!(settings.partitions.iter().all(|partition| !partition.default));
    has(&report, &["no partition has Default=YES"]);
}

#[test]
fn gres_conf_gives_the_types_and_the_order_of_a_nodes_gpus() {
    let main = "NodeName=a[1-3] Gres=gpu:4,mps:400\nNodeName=b Gres=gpu:t4:1,gpu:v100:2\nNodeName=c Gres=gpu:2";
    let gres = "AutoDetect=nvml\n\
                NodeName=a[1-2] Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-7\n\
                NodeName=a3 Name=gpu Type=h100 File=/dev/nvidia[0-3]\n\
                NodeName=b Name=gpu Type=t4 File=/dev/nvidia2\n\
                NodeName=b Name=gpu Type=v100 File=/dev/nvidia[0,1]\n\
                NodeName=c Name=gpu Type=mi250 File=/dev/dri/renderD[128-129]\n\
                NodeName=a[1-3] Name=mps Count=400";
    let (_, yaml, report) = imported(&[("slurm.conf", main), ("gres.conf", gres)]);
    let command = |nodes: &str, gres: &str| format!("on {nodes}: snap set stokehold compute.gres={gres}\n");
    has(&yaml, &[&command("a[1-2]", "gpu:a100:4"), &command("a3", "gpu:h100:4"), &command("c", "gpu:mi250:2")]);
    has(&yaml, &[&command("b", "gpu:v100:2,gpu:t4:1")]);
    has(&report, &["gres.conf:1: not needed: AutoDetect", "gres.conf:2: not carried over: Cores=0-7"]);
    has(&report, &["slurm.conf:1: not carried over: Gres=mps:400", "gres.conf:7: not carried over: Name=mps"]);
    assert!(!report.contains("File="), "{report}");
}

#[test]
fn gpus_that_cannot_be_numbered_as_in_gres_conf_are_listed() {
    for (gres, why) in [
        ("Name=gpu File=/dev/nvidia[1-3]", "numbered from 0 with no gap"),
        ("Name=gpu File=/dev/nvidia[0-7]", "another number of GPUs"),
        ("Name=gpu Type=a File=/dev/nvidia[0,2]\nName=gpu Type=b File=/dev/nvidia1", "neighbouring numbers"),
    ] {
        let (_, yaml, report) = imported(&[("slurm.conf", "NodeName=n Gres=gpu:3"), ("gres.conf", gres)]);
        has(&yaml, &["compute.gres=gpu:3\n"]);
        has(&report, &["gres.conf:1: not carried over: File=", why]);
    }
}

#[test]
fn each_of_slurms_other_files_is_read_or_named() {
    let (settings, _, report) = imported(&[
        ("slurm.conf", "TaskPlugin=task/cgroup"),
        ("cgroup.conf", "CgroupAutomount=yes\nConstrainCores=no\nConstrainDevices=yes\nConstrainRAMSpace=no"),
        ("topology.conf", "SwitchName=s Nodes=n[1-2]"),
        ("slurmdbd.conf", "StoragePass=hunter2 hunter2"),
        ("job_submit.lua", ""),
    ]);
    assert!(!settings.compute.bind_cpus && !report.contains("hunter2"));
    has(&report, &["cgroup.conf:1: not needed", "cgroup.conf:3: not carried over", "cgroup.conf:4: not carried over"]);
    has(&report, &["topology.conf: not carried over", "slurmdbd.conf: not carried", "job_submit.lua: not carried"]);
}

#[test]
fn a_gpus_type_keeps_the_spelling_that_jobs_ask_for() {
    let gres: &[u8] = b"Name=gpu Type=V100 File=/dev/nvidia0\nName=gpu Type=nvidia_a100-sxm4 File=/dev/nvidia1";
    let (_, yaml, report) =
        imported(&[("slurm.conf", &b"NodeName=n1 Gres=gpu:a100:1,gpu:v100:1"[..]), ("gres.conf", gres)]);
    assert!(
        yaml.contains("compute.gres=gpu:v100:1,gpu:a100:1") && !report.contains("give this type"),
        "{yaml}{report}"
    );
}
