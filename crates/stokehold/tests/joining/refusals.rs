//! Each refusal says why, on the host and on the controller.

use model::Daemon;

use crate::cluster::until;
use crate::hosts::{Host, now};

#[track_caller]
fn is_refused(head: &Host, host: &Host, why: &str) {
    host.awaits("stokehold doctor", why);
    head.awaits("stokehold host list", why);
    head.awaits("stokehold doctor", why);
    until("both logs say why", || head.log("controller").contains(why) && host.log("gateway").contains(why));
}

#[test]
fn an_expired_token_is_refused_and_commands_on_the_host_say_so() {
    let head = Host::head("tundra");
    let token = head.token("--role login --expires 1s");
    head.awaits("stokehold token list", "expired");
    let host = Host::login("late", &token);
    is_refused(&head, &host, "expired: the token");
    host.awaits("STOKEHOLD_TIMEOUT=1 stokehold sinfo 2>&1", "this host cannot join: expired");
}

#[test]
fn a_one_use_token_admits_one_host_whatever_the_second_calls_itself() {
    let head = Host::head("tundra");
    let token = head.token("--role login");
    Host::login("first", &token).sh("stokehold squeue");
    for name in ["second", "first"] {
        is_refused(&head, &Host::login(name, &token), "was for one host, and first used it");
    }
}

#[test]
fn a_revoked_token_admits_no_more_and_those_who_joined_stay() {
    let head = Host::head("tundra");
    let token = head.token("--role login --many --expires never");
    let mut early = Host::login("early", &token);
    early.sh("stokehold squeue");
    head.sh("stokehold token revoke $(stokehold token list | awk '/many.*never/ { print $1 }')");
    is_refused(&head, &Host::login("late", &token), "has revoked the token");
    early.start(&["gateway"]);
    early.sh("stokehold squeue");
    assert!(head.fails("stokehold token revoke 00").contains("there is no token `00`"));
}

#[test]
fn a_token_of_another_cluster_is_refused() {
    let (head, other) = (Host::head("tundra"), Host::head("taiga"));
    let token = other.token(&format!("--role login --address {}", head.ip));
    is_refused(&head, &Host::login("lost", &token), "wrong cluster");
}

#[test]
fn a_name_is_taken_by_a_controller_by_a_member_and_by_one_with_more_roles() {
    let head = Host::head("tundra");
    is_refused(&head, &Host::login("head", &head.token("--role login --many")), "name taken: head belongs to");
    Host::login("door", &head.token("--role login")).sh("stokehold squeue");
    is_refused(&head, &Host::login("door", &head.token("--role login")), "stokehold host revoke door");
    is_refused(&head, &Host::node("door", &head.token("--role compute --many")), "a host that joined as login");
}

#[tokio::test]
async fn a_clock_that_is_far_out_is_refused_with_its_offset_and_does_not_use_the_token_up() {
    let head = Host::head("tundra");
    let host = Host::new("door", "");
    let applicant = host.applicant("gateway", Daemon::Gateway, &head.token("--role login"));
    let said = applicant.enrol(|| now().plus_seconds(3630)).await.unwrap_err().to_string();
    assert!(said.contains("clock offset: the host's clock is 36") && said.contains("s ahead of"), "{said}");
    head.awaits("stokehold host list", "s ahead of the controller's");
    let said = applicant.enrol(|| model::Time(0)).await.unwrap_err().to_string();
    assert!(said.contains("s behind"), "{said}");
    applicant.enrol(|| now().plus_seconds(60)).await.unwrap();
    assert!(!head.sh("stokehold host list").contains("REFUSED"));
}

#[test]
fn a_host_that_is_started_before_its_controller_joins_when_that_is_back() {
    let mut head = Host::head("tundra");
    let token = head.token("--role login");
    head.stop(&["controller"]);
    let host = Host::login("door", &token);
    host.awaits("stokehold doctor", &format!("cannot join: {}:7817: Connection refused", head.ip));
    head.start(&["controller"]);
    host.sh("stokehold squeue");
}

#[test]
fn a_token_that_was_cut_short_is_refused_without_being_shown() {
    let head = Host::head("tundra");
    let token = head.token("--role login");
    let host = Host::new("door", &format!("join: {}", &token[..token.len() - 3]));
    let said = String::from_utf8(host.daemon("gateway").output().unwrap().stderr).unwrap();
    assert!(said.contains("is not a whole token") && !said.contains(&token[..30]), "{said}");
    for (options, why) in
        [("", "--role"), ("--role cook", "is not a role"), ("--role dbd --expires 0", "more than zero")]
    {
        assert!(head.fails(&format!("stokehold token {options}")).contains(why));
    }
}
