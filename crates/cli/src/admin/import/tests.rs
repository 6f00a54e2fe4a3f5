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

/// The settings in the commands for just these nodes, without `compute.`
fn command(yaml: &str, nodes: &str) -> String {
    let start = format!("#   on {nodes}: snap set stokehold ");
    yaml.lines().filter_map(|line| line.strip_prefix(&start)).collect::<Vec<_>>().join(" ").replace("compute.", "")
}

#[test]
fn includes_are_followed_and_one_that_cannot_be_is_listed() {
    let main = "ClusterName=Lab\nINCLUDE %c.conf\ninclude /no/such/parts.conf\nInclude gone.conf\nInclude x*.conf";
    let (settings, _, report) = imported(&[
        ("slurm.conf", main),
        ("lab.conf", "killwait = 7 # seconds\r\nInclude slurm.conf\r\nSrunProlog=/a\\#b\r\n"),
        ("parts.conf", "PartitionName=p \\ # more\n  Nodes=\"a[1-2]\" AllowQos= LLN=YES\\"),
        ("x1.conf", "MinJobAge=9\n{% if x %}"),
    ]);
    assert_eq!((settings.controller.kill_grace_seconds, settings.controller.min_job_age_seconds), (7, 9));
    assert_eq!(settings.partitions[0].nodes.as_ref().unwrap().names, ["a1", "a2"]);
    has(&report, &["lab.conf:2: not carried over", "includes itself", "lab.conf:3: not carried over: SrunProlog=/a#b"]);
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
    has(&yaml, &["nodes: c1,n[1-4]"]);
    assert_eq!(command(&yaml, "n[1-4]"), "cpus=8 sockets=2 memory=9000 system-memory=1000 features=ib");
}

#[test]
fn what_cannot_hold_is_listed_and_never_opens_a_partition() {
    let (settings, _, report) =
        one("PartitionName=p Nodes=n[1- AllowGroups=root MaxTime=5 DefaultTime=10 MaxNodes=x\n\
         AccountingStoragePass=hunter2\nSchedulerParameters=defer,kill_invalid_depend");
    let partition = &settings.partitions[0];
    assert_eq!((partition.nodes.as_ref().unwrap().names.len(), &partition.allow_groups[..]), (0, &[model::Gid(0)][..]));
    assert!(settings.controller.kill_on_invalid_dependency && !report.contains("hunter2"));
    has(&report, &["over: Nodes=", "over: DefaultTime=10", "over: MaxNodes=x", "=defer:"]);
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
fn a_nodes_line_gives_its_sockets_threads_disk_and_what_is_kept_for_the_system() {
    let shape = "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2";
    for (line, settings) in [
        (
            format!("{shape} TmpDisk=500 CoreSpecCount=2"),
            "cpus=16 sockets=2 threads-per-core=2 system-cores=2 tmp-disk=500",
        ),
        (format!("{shape} CPUs=8 TmpDisk=0"), "cpus=8 sockets=2 threads-per-core=1"),
        (format!("{shape} Boards=2 CpuSpecList=6,7"), "cpus=32 sockets=4 threads-per-core=2 system-cores=3-3"),
        (format!("{shape} CpuSpecList=0-3,15"), "cpus=16 sockets=2 threads-per-core=2 system-cores=0-1,7"),
    ] {
        let (_, yaml, report) = one(&format!("NodeName=n {line}"));
        assert_eq!(command(&yaml, "n"), settings);
        has(&report, &["0 not carried over"]);
    }
    let (_, yaml, report) = one("NodeName=n CPUs=7 Sockets=2 CoreSpecCount=7 RealMemory=9 MemSpecLimit=9");
    assert_eq!(command(&yaml, "n"), "cpus=7 memory=9");
    has(&report, &["over: Sockets=2: 7 CPUs do not divide", "over: CoreSpecCount=7", "over: MemSpecLimit=9"]);
}

#[test]
fn weights_of_resources_and_the_temporary_folder_carry_over() {
    let (_, yaml, report) = one("TmpFS=/local\nPriorityWeightTRES=CPU=10,GRES/gpu=30\nPriorityWeightFairshare=5\n\
         PriorityFlags=MAX_TRES,CALCULATE_RUNNING\nPartitionName=p TRESBillingWeights=\"CPU=1.0,Mem=0.25G\"\n\
         PartitionName=q Default=YES");
    has(&yaml, &["tmp-folder: /local", "  tres: \"CPU=10,GRES/gpu=30\"", "max-tres: true"]);
    has(&yaml, &["billing-weights: \"CPU=1.0,Mem=0.25G\""]);
    has(&report, &["over: PriorityFlags=CALCULATE_RUNNING", "changed: PartitionName=q: with no TRES", "1 not carried"]);
}

#[test]
fn a_private_tmp_becomes_a_tmpdir_for_each_job() {
    let (settings, _, report) = one("JobContainerType=job_container/tmpfs");
    assert!(settings.compute.job_tmp);
    has(&report, &["changed: JobContainerType"]);
}

/// The settings of one node `n`, and the report.
fn with_gres_conf(offer: &str, gres: &str) -> (String, String) {
    let (_, yaml, report) = imported(&[("slurm.conf", &*format!("NodeName=n Gres={offer}")), ("gres.conf", gres)]);
    (command(&yaml, "n"), report)
}

#[test]
fn gres_conf_parts_a_lines_nodes_by_their_devices() {
    let gres = "AutoDetect=nvml\n\
                NodeName=a1 Name=gpu Type=a100 File=/dev/nvidia[0-3]\n\
                NodeName=a2 Name=gpu Type=a100 File=/dev/nvidia[0-3]\n\
                NodeName=a3 Name=gpu Type=mi250 File=/dev/dri/renderD[128-131]\n\
                NodeName=a[1-3] Name=mps Count=400";
    let (_, yaml, report) = imported(&[("slurm.conf", "NodeName=a[1-4] Gres=gpu:4,mps:400"), ("gres.conf", gres)]);
    assert_eq!(command(&yaml, "a[1-2]"), "gres=gpu:a100:4 'gres-files=gpu:/dev/nvidia[0-3]'");
    assert_eq!(command(&yaml, "a3"), "gres=gpu:mi250:4 'gres-files=gpu:/dev/dri/renderD[128-131]'");
    assert_eq!(command(&yaml, "a4"), "gres=gpu:4");
    has(&report, &["gres.conf:1: not needed: AutoDetect", "2 not carried over"]);
    has(&report, &["slurm.conf:1: not carried over: Gres=mps:400", "gres.conf:5: not carried over: Name=mps"]);
}

#[test]
fn gres_conf_gives_each_devices_files_cores_and_links() {
    for (offer, gres, settings) in [
        (
            "gpu:4,shard:8",
            "Name=gpu File=/dev/nvidia[2,5] CPUs=4-7\nName=gpu File=/dev/nvidia[0-1] Cores=0-3\nName=shard Count=8",
            "gres=gpu:4,shard:8 'gres-files=gpu:/dev/nvidia[0-2,5]' 'gres-cores=gpu:0-3;4-7'",
        ),
        (
            "gpu:b:1,gpu:a:2",
            "Name=gpu Type=a File=/dev/nvidia0 Links=0,4,-1\nName=gpu Type=b File=/dev/nvidia1 Links=-1,1,0\n\
             Name=gpu Type=a File=/dev/nvidia2 Links=1,-1,4",
            "gres=gpu:a:2,gpu:b:1 'gres-files=gpu:/dev/nvidia[0,2,1]' 'gres-links=gpu:-1,4,0;4,-1,1;0,1,-1'",
        ),
        (
            "gpu:2,fpga:1,nic:2",
            "Name=gpu MultipleFiles=/dev/nvidia0,/dev/cap[1-2]\nName=gpu MultipleFiles=/dev/nvidia0,/dev/cap3\n\
             Name=fpga Type=u250 File=/dev/it's\nName=nic Count=2 Cores=0,1",
            "gres=gpu:2,fpga:u250:1,nic:2 \
             'gres-files=gpu:/dev/nvidia0+/dev/cap1+/dev/cap2,/dev/nvidia0+/dev/cap3;fpga:/dev/it'\\''s' gres-cores=nic:0,1",
        ),
    ] {
        let (command, report) = with_gres_conf(offer, gres);
        assert_eq!(command, settings);
        has(&report, &["0 not carried over, 0 changed"]);
    }
}

#[test]
fn what_gres_conf_says_that_does_not_fit_the_node_is_listed() {
    let files = "gres=gpu:2 'gres-files=gpu:/dev/g[0-1]'";
    for (gres, settings, note) in [
        ("Name=gpu File=/dev/g0", "gres=gpu:2", "over: File=/dev/g0: slurm.conf gives the node gpu:2"),
        ("Name=gpu File=/dev/g[0-", "gres=gpu:2", "over: File=/dev/g[0-: it is not a list of files"),
        ("Name=gpu File=/dev/g[0-9999]", "gres=gpu:2", "1 to 1024 devices"),
        ("NodeName=\"n Name=gpu\"", "gres=gpu:2", "its line has no Name"),
        ("Name=gpu File=g[0-1]", "gres=gpu:2", "an absolute path"),
        ("Name=gpu File=/dev/g[0-7]", files, "changed: File=/dev/g[0-7]: the node offers only as many"),
        ("Name=gpu File=/dev/g0 Cores=0\nName=gpu File=/dev/g1", files, "over: Cores=0: it must be given for each"),
        ("Name=gpu File=/dev/g[0-1] Links=0,2", files, "over: Links=0,2: each device's Links must have -1"),
    ] {
        let (command, report) = with_gres_conf("gpu:2", gres);
        assert_eq!(command, settings, "{gres}");
        has(&report, &[note]);
    }
}

#[test]
fn topology_conf_gives_each_node_its_path_from_the_top_or_its_block() {
    let main = "TopologyPlugin=topology/tree\nResumeProgram=/up\nNodeName=n[1-4]\nNodeSet=last Nodes=n[3-4]\n\
                NodeName=c[1-2] State=CLOUD CPUs=4 CoreSpecCount=1 RealMemory=900 MemSpecLimit=100";
    let topology = "SwitchName=top Switches=row,s2\nSwitchName=row Switches=s[0-1] LinkSpeed=9\n\
                    SwitchName=s0 Nodes=n[1-2]\nSwitchName=s1 Nodes=last\nSwitchName=s2 Nodes=c1\n\
                    BlockName=b1 Nodes=n[1-4]\nBlockSizes=4";
    let (settings, yaml, report) = imported(&[("slurm.conf", main), ("topology.conf", topology)]);
    assert_eq!(command(&yaml, "n[1-2]"), "switches=top/row/s0");
    assert_eq!(command(&yaml, "n[3-4]"), "switches=top/row/s1");
    assert_eq!(command(&yaml, "n[1-4]"), "block=b1");
    has(&yaml, &["c2 cpus=3 memory=800; c1 cpus=3 memory=800 switches=top/s2"]);
    assert_eq!(settings.policy().power.pools[1].spec.network.switches, ["top", "s2"]);
    has(&report, &["0 not carried over"]);
}

#[test]
fn a_network_that_is_no_tree_is_made_one_or_listed() {
    let topology = "SwitchName=a Switches=s[0-1]\nSwitchName=b Switches=s[0-2]\nSwitchName=s0 Nodes=n[1-2]\n\
                    SwitchName=s1 Nodes=n[2-3]\nSwitchName=x Switches=y Nodes=n4\nSwitchName=y Switches=x\nBlockSizes=2,4";
    let (_, yaml, report) = imported(&[("slurm.conf", "NodeName=n[1-4]"), ("topology.conf", topology)]);
    assert_eq!([command(&yaml, "n[1-2]"), command(&yaml, "n3")], ["switches=a/s0", "switches=a/s1"]);
    assert_eq!(command(&yaml, "n4"), "");
    has(&report, &[":2: changed: Switches=s[0-1]", ":2: not carried over: Switches=s2", ":4: changed: Nodes=n2"]);
    has(&report, &[":5: not carried over: SwitchName=x", ":7: not carried over", "without a TopologyPlugin"]);
    has(&one("TopologyPlugin=topology/block").2, &["over: TopologyPlugin=topology/block: no topology.conf"]);
}

#[test]
fn each_of_slurms_other_files_is_read_or_named() {
    let (settings, _, report) = imported(&[
        ("slurm.conf", "TaskPlugin=task/cgroup"),
        ("cgroup.conf", "CgroupAutomount=yes\nConstrainCores=no\nConstrainDevices=yes\nConstrainRAMSpace=no"),
        ("topology.yaml", "- topology: t"),
        ("slurmdbd.conf", "StoragePass=hunter2 hunter2"),
        ("job_submit.lua", ""),
    ]);
    assert!(!settings.compute.bind_cpus && !report.contains("hunter2"));
    has(&report, &["cgroup.conf:1: not needed", "cgroup.conf:3: not needed", "cgroup.conf:4: not carried over"]);
    has(&report, &["topology.yaml: not carried over", "slurmdbd.conf: not carried", "job_submit.lua: not carried"]);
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

#[test]
fn a_group_that_this_host_lacks_keeps_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slurm.conf");
    std::fs::write(&path, "PartitionName=p Nodes=ALL Default=YES AllowGroups=root,no-such-group").unwrap();
    let import = Import::of(&path).unwrap();
    has(&import.document(), &[r#"allow-groups: "0,no-such-group""#]);
    has(&import.report(), &["changed: AllowGroups=", "0 not carried over"]);
}

#[test]
fn what_several_sites_set_is_carried_over_or_not_needed() {
    let rules = "function slurm_job_submit() return 0 end -- \"é\"\r\nfunction slurm_job_modify() return 0 end\r\n";
    let main = "RebootProgram=/sbin/reboot\nPropagateResourceLimitsExcept=MEMLOCK,CORE\nMpiDefault=pmix_v3\n\
        JobSubmitPlugins=lua\nPrologFlags=Alloc,X11\nKillOnBadExit=1\nHealthCheckNodeState=IDLE\nWaitTime=30\n\
        PrivateData=accounts,jobs,usage,user,cloud\nSchedulerParameters=bf_continue,bf_window=99,defer\n\
        DefCpuPerGPU=4\nTaskProlog=/task\nPrologSlurmctld=/first\nEpilogSlurmctld=/last\nMaxArraySize=100001\n\
        InactiveLimit=60\nSuspendRate=10\nResumeRate=10\nAcctGatherEnergyType=acct_gather_energy/rapl\n\
        AcctGatherFilesystemType=acct_gather_filesystem/lustre\nAccountingStorageEnforce=limit\nMaxJobCount=50000\n\
        SuspendProgram=/down\nResumeProgram=/up\nResumeTimeout=1800\n\
        PartitionName=p Nodes=ALL Default=YES DefMemPerGPU=8000 MaxMemPerCPU=4000 SuspendTime=INFINITE SuspendTimeout=600";
    let (settings, _, report) = imported(&[("slurm.conf", main), ("job_submit.lua", rules)]);
    has(&report, &["; 0 not carried over"]);
    assert_eq!(settings.controller.job_submit.as_deref(), Some(rules.trim_end()));
    assert!(settings.site.checks_only_idle && settings.site.nodes_per_call.is_none());
    let policy = settings.policy();
    let unpropagated = vec!["MEMLOCK".into(), "CORE".into()];
    let steps = model::StepDefaults { mpi: model::Mpi::Pmix, kill_on_bad_exit: true, wait_seconds: 30, unpropagated };
    assert_eq!((&policy.steps, policy.private_words().as_str()), (&steps, "accounts,jobs,usage,users"));
    let p = &policy.partitions[0];
    assert_eq!([p.default_memory_per_gpu, p.max_memory_per_cpu], [8000, 4000].map(|it| Some(model::Megabytes(it))));
    assert_eq!([p.default_cpus_per_gpu, p.idle_after_seconds, p.suspend_seconds], [4, u32::MAX, 600].map(Some));
    assert!(policy.has_prolog && policy.power.resume_seconds == 1800);
}

#[test]
fn limits_that_are_listed_become_those_that_are_not_and_rules_that_run_programs_are_left_out() {
    assert_eq!(one("PropagateResourceLimits=NONE").0.steps.unpropagated.len(), 10);
    assert!(one("PropagateResourceLimits=ALL").0.steps.unpropagated.is_empty());
    let (settings, _, report) =
        imported(&[("slurm.conf", "JobSubmitPlugins=lua"), ("job_submit.lua", "io.popen ('id')")]);
    assert_eq!(settings.controller.job_submit, None);
    has(&report, &["not carried over: JobSubmitPlugins=lua: job_submit.lua calls io.popen"]);
}
