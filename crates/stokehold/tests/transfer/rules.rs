//! What travels, and where it lands.

use crate::cluster::Cluster;

#[test]
fn a_job_runs_among_its_inputs_and_its_outputs_are_back_before_its_dependent_starts() {
    let cluster = Cluster::start(&["--set", "controller.min-job-age=3"]);
    cluster.sh(r#"
        mkdir -p data/deep; echo one >data/deep/a; echo typed >keys; seq 500000 >big
        printf '#!/bin/sh\necho tool "$@"\n' >tool; chmod +x tool
        cat >job <<'END'
#!/bin/sh
#SBATCH --transfer-input=data,tool,big -i keys -o logs/%j.out -e logs/%j.err
cat - data/deep/a; srun ./tool $1; echo oops >&2; [ "$PWD" = "$STOKEHOLD_SCRATCH" ] && echo "$PWD" >where
cp big copy; mkdir folder; touch folder/unlisted; exit 3
END
        sbatch job word; sbatch -W -d afterany:1 -o after --wrap 'cmp big copy && cat logs/1.out'"#);
    assert_eq!([cluster.read("after"), cluster.read("logs/1.err")], ["typed\none\ntool word\n", "oops\n"]);
    assert_eq!(cluster.sh("echo $(ls -A)"), "after big copy data job keys logs tool where");
    assert_eq!(cluster.sh("sacct -nPX -j 1 -o State,ExitCode"), "FAILED|3:0");
    assert!(cluster.read("where").starts_with(cluster.path("work").to_str().unwrap()));
    cluster.await_output("[ -e $(cat where) ] || echo gone", "gone");
    crate::await_empty_spool(&cluster);
}

#[test]
fn each_task_has_its_own_inputs_and_outputs_by_pattern() {
    let cluster = Cluster::start(&[]);
    let script = r#"
        for n in 1 2 3; do echo $n >in.0$n; done; echo before >all
        sbatch -QW -a 1-3 --transfer-input=in.%2a --transfer-output=r,part --transfer-remap=r=res/%a,part=p%a \
            -o all --open-mode=append --wrap 'ls; mkdir r; cat in.* >r/n; touch part unlisted'
        grep -r . res | sort; echo p? unlisted*; sort all"#;
    assert_eq!(cluster.sh(script), "res/1/n:1\nres/2/n:2\nres/3/n:3\np1 p2 p3 unlisted*\nbefore\nin.01\nin.02\nin.03");
    for (options, error) in [
        ("--transfer-input=absent", "absent: No such file or directory"),
        ("--transfer-input=in.%j", "before %j is known"),
        ("--transfer-input=res/1/n,res/2/n", "would both be n on the node"),
        ("--transfer-output=../x", "../x is not in the scratch folder"),
        ("--transfer-remap=x", "NAME=PATH"),
        ("--transfer=no --transfer-input=all", "goes with no other"),
        ("--transfer=yes -N2", "transferred to one node"),
        ("--transfer-input=all -p nowhere", "nowhere"),
    ] {
        let said = cluster.sh(&format!("! sbatch {options} --wrap true 2>&1"));
        assert!(said.contains(error), "{options}: {said}");
    }
    let spooled = crate::spooled(&cluster.path("state/controller"));
    assert_eq!(spooled.iter().filter(|name| name.starts_with("in-")).count(), 1, "a refused job left its files");
}

#[test]
fn outputs_that_would_overwrite_one_another_are_kept() {
    let cluster = Cluster::start(&[]);
    let said = cluster.sh("! sbatch -W --transfer-remap=a/b=c -o res --wrap 'echo said; echo written >res' 2>&1");
    assert!(said.contains("the remap of a/b has no effect") && said.contains("res is the place of two"), "{said}");
    assert_eq!(cluster.sh("stokehold output 1 --into saved >/dev/null; cat res saved/res.2"), "said\nwritten");
}

#[test]
fn if_needed_transfers_only_between_domains() {
    let script =
        "echo hi >in; sbatch -QW --transfer=if-needed --transfer-input=in -o out --wrap 'cat in; pwd'; cat out";
    let mut cluster = Cluster::start(&[]);
    assert_eq!(cluster.sh(script), format!("hi\n{}", cluster.work().display()));
    cluster.restart(&["--set", "filesystem-domain=none"]);
    let said = cluster.sh(script);
    assert!(said.starts_with("hi\n") && said.ends_with("/scratch"), "{said}");
}

#[test]
fn if_needed_transfers_when_the_node_has_another_folder_at_the_same_path_or_lacks_the_folder_of_an_input() {
    let cluster = Cluster::start(&[]);
    let submit = "sbatch -QH --transfer=if-needed -o out --wrap 'cat in; basename $PWD'";
    cluster.sh(&format!("mkdir a b data; echo hi | tee a/in >data/in; cd a; {submit} --transfer-input=in"));
    cluster.sh(&format!("cd b; {submit} --transfer-input=../data/in"));
    cluster.sh("mv a elsewhere; mkdir a; rm -r data; scontrol release 1,2");
    cluster.await_output("squeue -h; cat a/out b/out", "hi\nscratch\nhi\nscratch");
}
