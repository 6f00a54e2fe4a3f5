use model::{Caller, NodeOrder, Power, PowerState, Uid};
use scheduler::Command;

use super::rig::{ALICE, HEAD, NODE, Rig, arguments, settings};

fn rig() -> Rig {
    let mut settings = settings();
    settings.programs.suspend = Some(vec!["/suspend".into()]);
    settings.programs.resume = Some(vec!["/resume".into()]);
    let power = &mut settings.policy.power;
    power.has_suspend_program = true;
    power.has_resume_program = true;
    power.suspend_seconds = 10;
    power.resume_seconds = 100;
    Rig::new(settings)
}

fn order(rig: &mut Rig, state: PowerState) {
    let order = NodeOrder { nodes: vec![NODE.into()], power: Some(state), ..NodeOrder::default() };
    rig.run(Command::NodeOrder { caller: Caller { uid: Uid::ROOT, ..ALICE }, order });
}

/// Expects one program to be asked for, and ends it.
#[track_caller]
fn run(rig: &mut Rig, expected: &str, failure: Option<&str>) {
    let runs = rig.programs();
    assert_eq!(runs.iter().map(arguments).collect::<Vec<_>>(), [expected]);
    rig.end_program(runs[0].id, failure);
    rig.commit();
}

fn power(rig: &Rig) -> &Power {
    &rig.state.node(NODE).unwrap().power
}

fn put_to_sleep(rig: &mut Rig) {
    order(rig, PowerState::PoweringDown);
    run(rig, "/suspend node1", None);
    rig.wait(10);
    assert_eq!(power(rig).state, PowerState::Asleep);
}

#[test]
fn the_next_controller_runs_a_program_that_is_not_recorded_as_done_and_no_other() {
    let mut rig = rig();
    order(&mut rig, PowerState::PoweringDown);
    rig.restart();
    rig.connect(HEAD);
    run(&mut rig, "/suspend node1", None);
    assert!(power(&rig).is_done);
    rig.restart();
    rig.connect(HEAD);
    assert!(rig.programs().is_empty());
}

#[test]
fn a_link_from_before_its_sleep_does_not_show_that_a_node_is_back() {
    let mut rig = rig();
    put_to_sleep(&mut rig);
    order(&mut rig, PowerState::PoweringUp);
    run(&mut rig, "/resume node1", None);
    assert_eq!(power(&rig).state, PowerState::PoweringUp);
    rig.connect(NODE);
    assert_eq!(power(&rig).state, PowerState::Awake);
}

#[test]
fn a_node_that_fails_to_wake_is_powered_down_again_once_and_kept_out_meanwhile() {
    let mut rig = rig();
    put_to_sleep(&mut rig);
    rig.disconnect(NODE);
    order(&mut rig, PowerState::PoweringUp);
    run(&mut rig, "/resume node1", Some("exited with 1"));
    assert_eq!(power(&rig).failure.as_deref(), Some("power.resume-program exited with 1"));
    assert!(rig.consumers.power.is_suspending_after_failed_resume(NODE));
    run(&mut rig, "/suspend node1", None);
    assert!(!rig.consumers.power.is_suspending_after_failed_resume(NODE));
    rig.wait(1);
    assert!(rig.programs().is_empty());
}

#[test]
fn a_program_fails_if_no_compute_daemon_comes_to_run_it() {
    let mut rig = rig();
    put_to_sleep(&mut rig);
    rig.disconnect(HEAD);
    order(&mut rig, PowerState::PoweringUp);
    rig.wait(30);
    rig.commit();
    let failure = "power.resume-program was not run: no compute daemon named head is connected";
    assert_eq!(power(&rig).failure.as_deref(), Some(failure));
}
