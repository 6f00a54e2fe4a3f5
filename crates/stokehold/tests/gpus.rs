//! The variables that tell a job its GPUs, on each kind of node.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::process::Command;

/// What a task has, where its submitter had `CUDA_VISIBLE_DEVICES=7`.
fn variables(settings: &[&str], gpus: &str) -> String {
    let mut dev = Command::new(env!("CARGO_BIN_EXE_stokehold"));
    dev.arg("dev").args(settings.iter().flat_map(|setting| ["--set", setting]));
    let show = "echo cuda ${CUDA_VISIBLE_DEVICES-unset}, rocr ${ROCR_VISIBLE_DEVICES-unset}";
    dev.args(["--", "srun", &format!("--gres={gpus}"), "sh", "-c", show]);
    let output = dev.env("CUDA_VISIBLE_DEVICES", "7").env_remove("ROCR_VISIBLE_DEVICES").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn a_node_with_amds_gpus_sets_their_variable_alone() {
    let amd = ["compute.gres=gpu:2", "compute.gpu-maker=amd"];
    assert_eq!(variables(&amd, "gpu:2"), "cuda unset, rocr 0,1");
    assert_eq!(variables(&amd, "none"), "cuda unset, rocr");
}

#[test]
fn a_node_that_offers_no_gpus_leaves_the_choice_to_the_user() {
    assert_eq!(variables(&["compute.gres=none"], "none"), "cuda 7, rocr unset");
}
