use model::{Caller, NodeOrder, Power, PowerState, Uid};
use scheduler::Command;

use super::harness::{ALICE, HEAD, Harness, NODE, arguments, settings};

fn harness() -> Harness {
    let mut settings = settings();
    settings.programs.suspend = Some(vec!["/suspend".into()]);
    settings.programs.resume = Some(vec!["/resume".into()]);
    let power = &mut settings.policy.power;
    power.has_suspend_program = true;
    power.has_resume_program = true;
    power.suspend_seconds = 10;
    power.resume_seconds = 100;
    Harness::new(settings)
}

fn order(harness: &mut Harness, state: PowerState) {
    let order = NodeOrder { nodes: vec![NODE.into()], power: Some(state), ..NodeOrder::default() };
    harness.run(Command::NodeOrder { caller: Caller { uid: Uid::ROOT, ..ALICE }, order });
}

/// Expects one program to be asked for, and ends it.
#[track_caller]
fn run(harness: &mut Harness, expected: &str, failure: Option<&str>) {
    let runs = harness.programs();
    assert_eq!(runs.iter().map(arguments).collect::<Vec<_>>(), [expected]);
    harness.end_program(runs[0].id, failure);
    harness.commit();
}

fn power(harness: &Harness) -> &Power {
    &harness.state.node(NODE).unwrap().power
}

fn put_to_sleep(harness: &mut Harness) {
    order(harness, PowerState::PoweringDown);
    run(harness, "/suspend node1", None);
    harness.wait(10);
    assert_eq!(power(harness).state, PowerState::Asleep);
}

#[test]
fn the_next_controller_runs_a_program_that_is_not_recorded_as_done_and_no_other() {
    let mut harness = harness();
    order(&mut harness, PowerState::PoweringDown);
    harness.restart();
    harness.connect(HEAD);
    run(&mut harness, "/suspend node1", None);
    assert!(power(&harness).is_done);
    harness.restart();
    harness.connect(HEAD);
    assert!(harness.programs().is_empty());
}

#[test]
fn a_link_from_before_its_sleep_does_not_show_that_a_node_is_back() {
    let mut harness = harness();
    put_to_sleep(&mut harness);
    order(&mut harness, PowerState::PoweringUp);
    run(&mut harness, "/resume node1", None);
    assert_eq!(power(&harness).state, PowerState::PoweringUp);
    harness.connect(NODE);
    assert_eq!(power(&harness).state, PowerState::Awake);
}

#[test]
fn a_node_that_fails_to_wake_is_powered_down_again_once_and_kept_out_meanwhile() {
    let mut harness = harness();
    put_to_sleep(&mut harness);
    harness.disconnect(NODE);
    order(&mut harness, PowerState::PoweringUp);
    run(&mut harness, "/resume node1", Some("exited with 1"));
    assert_eq!(power(&harness).failure.as_deref(), Some("power.resume-program exited with 1"));
    assert!(harness.consumers.power.is_suspending_after_failed_resume(NODE));
    run(&mut harness, "/suspend node1", None);
    assert!(!harness.consumers.power.is_suspending_after_failed_resume(NODE));
    harness.wait(1);
    assert!(harness.programs().is_empty());
}

#[test]
fn a_program_fails_if_no_compute_daemon_comes_to_run_it() {
    let mut harness = harness();
    put_to_sleep(&mut harness);
    harness.disconnect(HEAD);
    order(&mut harness, PowerState::PoweringUp);
    harness.wait(30);
    harness.commit();
    let failure = "power.resume-program was not run: no compute daemon named head is connected";
    assert_eq!(power(&harness).failure.as_deref(), Some(failure));
}
