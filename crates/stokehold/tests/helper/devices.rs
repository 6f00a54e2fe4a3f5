//! The devices that a job is refused.

use std::collections::HashMap;
use std::io::{PipeWriter, Write};
use std::os::unix::fs::PermissionsExt;

use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use zbus::{Variant, fdo};

use crate::rig::*;

const USERS: &[&str] = &["--min-uid", "1"];
const BLOCK: u32 = 1;
const CHARACTER: u32 = 2;
/// The stand-ins have the numbers of `/dev/zero` and `/dev/full`.
const GPUS: [(u32, u32, u32); 2] = [(CHARACTER, 1, 5), (CHARACTER, 1, 7)];

fn rig_with_gpus() -> Rig {
    let rig = Rig::new();
    for (index, (_, major, minor)) in GPUS.into_iter().enumerate() {
        let file = rig.path(&format!("gpu{index}"));
        mknod(&file, SFlag::S_IFCHR, Mode::empty(), makedev(major.into(), minor.into())).unwrap();
        std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o666)).unwrap();
    }
    rig
}

async fn start_without(helper: &HelperProxy<'_>, key: Key<'_>, devices: &[(u32, u32, u32)]) -> fdo::Result<PipeWriter> {
    let (description, lines) = std::io::pipe().unwrap();
    let limits = HashMap::from([("refused-devices", Variant::new(devices.to_vec()))]);
    let (uid, gid) = if me() == 0 { (USER, USER) } else { (me(), nix::unistd::getegid().as_raw()) };
    helper.start(key, uid, gid, limits, (&description).into()).await?;
    Ok(lines)
}

/// The stand-ins that a step opens: as its own process, and then as a task.
async fn opened_by(rig: &Rig, (node, job, attempt, step): Key<'_>, lines: &mut PipeWriter) -> String {
    let try_each =
        format!("for gpu in 0 1; do cat <{}$gpu -- /dev/null && printf $gpu; done", rig.path("gpu").display());
    let as_task = format!("sh -c 'echo $$ > $0/cgroup.procs && {try_each}' $2");
    writeln!(lines, "({try_each}; printf /; {as_task}; echo) > $1/opened").unwrap();
    let file = rig.path(&format!("work/{node}.{job}.{attempt}.{step}/opened"));
    let opened = eventually(|| read(&file).strip_suffix('\n').map(str::to_owned)).await;
    std::fs::remove_file(file).unwrap();
    opened
}

#[tokio::test]
#[ignore = "needs root and cgroup v2"]
async fn a_job_is_refused_the_devices_that_are_not_its_own_also_after_a_restart() {
    let mut rig = rig_with_gpus();
    let helper = rig.serve(USERS).await;
    assert!(helper.list("node1").await.unwrap().1.contains(&"devices".into()));
    let mut jobs = Vec::new();
    for (job, refused, opened) in [(1, &GPUS[1..], "0/0"), (2, &GPUS[..1], "1/1"), (3, &GPUS[..], "/")] {
        let key = ("node1", job, 0, 0);
        let mut lines = start_without(&helper, key, refused).await.unwrap();
        assert_eq!(opened_by(&rig, key, &mut lines).await, opened);
        jobs.push((key, lines, opened));
    }

    let helper = rig.serve(USERS).await;
    for (key, mut lines, opened) in jobs {
        assert_eq!(opened_by(&rig, key, &mut lines).await, opened);
        let later = (key.0, key.1, 0, 1);
        let (_, mut lines) = start_as(&helper, later, (USER, USER), "").await.unwrap();
        assert_eq!(opened_by(&rig, later, &mut lines).await, opened);
    }
}

#[tokio::test]
#[ignore = "needs root and cgroup v2"]
async fn among_a_thousand_refused_devices_only_one_with_all_three_numbers_counts() {
    let mut rig = rig_with_gpus();
    let helper = rig.serve(USERS).await;
    let mut refused: Vec<_> = (0..1024).map(|minor| (CHARACTER, 195 + minor % 3, minor)).collect();
    refused.extend([(BLOCK, 1, 5), GPUS[1]]);
    let mut lines = start_without(&helper, KEY, &refused).await.unwrap();
    assert_eq!(opened_by(&rig, KEY, &mut lines).await, "0/0");
}

#[tokio::test]
async fn a_job_that_cannot_be_refused_its_devices_is_not_started() {
    let mut rig = Rig::new();
    rig.deny_cgroups();
    let helper = rig.serve(USERS).await;
    let Err(fdo::Error::Failed(why)) = start_without(&helper, KEY, &GPUS).await else { panic!("it started") };
    assert!(why.contains("does not enforce device programs"), "{why}");
    assert_eq!((rig.count("work"), rig.count("run/steps")), (0, 0));
}
