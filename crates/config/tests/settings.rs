//! The schema and its layers, from outside.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use model::{JobId, Megabytes, PartitionState, TimeLimit, Uid};
use proptest::prelude::*;
use stokehold_config::schema::{NAME, ROWS};
use stokehold_config::{Error, Layers, Mode, Origin, Service, Settings, helper, reference, table};

const SET: Origin = Origin::Option("--set");

fn assigned(assignments: &[&str]) -> Result<Settings, Error> {
    let mut layers = Layers::default();
    for assignment in assignments {
        layers.assign(assignment, &SET)?;
    }
    layers.settings()
}

fn read(document: impl AsRef<[u8]>) -> Result<Settings, Error> {
    let mut layers = Layers::default();
    layers.add_document(document.as_ref(), &Origin::File("a.yaml".into()))?;
    layers.settings()
}

#[test]
fn the_defaults_give_one_partition_of_every_node_and_a_controller_on_this_host() {
    let settings = assigned(&[]).unwrap();
    let policy = settings.policy();
    let [batch] = &policy.partitions[..] else { panic!("{policy:?}") };
    assert_eq!((batch.name.as_str(), batch.default, &batch.nodes), ("batch", true, &None));
    assert_eq!((batch.max_time, batch.default_time, batch.state), (TimeLimit::UNLIMITED, None, PartitionState::Up));
    assert_eq!((policy.min_job_age_seconds, policy.kill_grace_seconds, policy.node_timeout_seconds), (300, 30, 300));
    assert_eq!((policy.first_job_id, policy.requeue, policy.kill_on_invalid_dependency), (JobId(1), true, false));
    assert_eq!(settings.controller_address(), "127.0.0.1:7817");
    assert!(settings.mode.is_none());
}

#[test]
fn every_key_is_one_that_snapd_allows() {
    for row in ROWS.iter() {
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
        assert!(row.key.replace(NAME, "name").bytes().all(allowed), "{}", row.key);
    }
}

#[test]
fn later_files_win_and_assignments_win_over_them_and_each_value_knows_its_origin() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("20-b.yml", "cluster-name: second\ncompute.weight: 2\n");
    write("10-a.yaml", "cluster-name: first\ncompute: {cpus: 3, weight: 1}\n");
    write("30-c.yaml~", "not: a setting");
    write(".30-c.yaml", "not: a setting");
    let mut layers = Layers::default();
    layers.add_folder(folder.path()).unwrap();
    layers.add_folder(&folder.path().join("absent")).unwrap();
    layers.assign("compute.weight=9", &SET).unwrap();
    let settings = layers.settings().unwrap();
    assert_eq!(
        (settings.cluster_name.as_str(), settings.compute.hardware.cpus, settings.compute.weight),
        ("second", Some(3), 9)
    );
    assert_eq!(layers.origin("compute.cpus"), &Origin::File(folder.path().join("10-a.yaml")));
    assert_eq!(layers.origin("cluster-name"), &Origin::File(folder.path().join("20-b.yml")));
    assert_eq!((layers.origin("compute.weight"), layers.origin("log-level")), (&SET, &Origin::Default));
}

#[test]
fn nested_keys_dotted_keys_lists_and_json_all_say_the_same() {
    let wanted = assigned(&["compute.features=a,b", "compute.cpus=4", "partitions.p.max-time=1h"]).unwrap();
    for document in [
        "compute:\n  features: [a, b]\n  cpus: 4\npartitions:\n  p:\n    max-time: 60\n",
        "\u{feff}---\r\ncompute.features:\u{a0}a, b\r\ncompute.cpus: '4'\r\npartitions.p: {max-time: 1:00:00}\r\ncontroller:\r\n",
        "compute:\n  <<: {cpus: 4, features: c}\n  features:\n    - a\n    - b\n  memory:\npartitions.p.max-time: 1 hour",
        "{\n\t\"compute\": {\"features\": [\"a\", \"b\"], \"cpus\": 4},\n\t\"partitions\": {\"p\": {\"max-time\": 60}}\n}",
    ] {
        assert_eq!(read(document).unwrap(), wanted, "{document}");
    }
    assert_eq!(read("# nothing yet\n").unwrap(), assigned(&[]).unwrap());
}

#[test]
fn a_file_in_utf_16_with_a_byte_order_mark_says_the_same_as_in_utf_8() {
    let document = "\u{feff}dbd.database: postgres://me@db/jobs\r\ndbd.database-password: caf\u{e9}\r\n";
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = document.encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(read(bytes).unwrap().dbd.database.password.unwrap().0, "caf\u{e9}");
    }
}

#[test]
fn a_name_that_looks_like_a_number_is_kept_as_written() {
    let settings = read("cluster-name: 1e3\ncompute.features: [1.10, 0x1f, True]\npartitions:\n  2024:\n").unwrap();
    assert_eq!((settings.cluster_name.as_str(), settings.partitions[0].name.as_str()), ("1e3", "2024"));
    assert_eq!(settings.compute.features, ["1.10", "0x1f", "True"]);
}

#[test]
fn values_are_read_as_people_write_them() {
    let settings = assigned(&[
        "controller.kill-grace=45",
        "controller.min-job-age = 1h30m",
        "controller.requeue=No",
        "controller.administrators=1000, 1001",
        "controller.listen=0.0.0.0",
        "compute.listen=[::1]",
        "compute.address=node1.example:9",
        "compute.memory=1.5 GiB",
        "compute.gres=",
        "log-level=WARNING",
    ])
    .unwrap();
    let Settings { controller, compute, .. } = &settings;
    assert_eq!((controller.kill_grace_seconds, controller.min_job_age_seconds, controller.requeue), (45, 5400, false));
    assert_eq!(controller.administrators, [Uid(1000), Uid(1001)]);
    assert_eq!(
        (controller.listen.as_str(), settings.controller_address().as_str()),
        ("0.0.0.0:7817", "127.0.0.1:7817")
    );
    assert_eq!((compute.listen.as_str(), compute.address.as_deref()), ("[::1]:7818", Some("node1.example:9")));
    assert_eq!((compute.hardware.memory, settings.log_level), (Some(Megabytes(1536)), "warn"));
    assert_eq!(compute.hardware.gres, model::DeclaredGres::default());
}

#[test]
fn an_unknown_key_is_named_with_the_nearest() {
    for (wrong, nearest) in [
        ("cluster_name", "cluster-name"),
        ("ClusterName", "cluster-name"),
        ("mode", "snap.mode"),
        ("cpus", "compute.cpus"),
        ("controler.licences", "controller.licenses"),
        ("compute.licenses", "controller.licenses"),
        ("partition.debug.maxtime", "partitions.debug.max-time"),
    ] {
        let said = assigned(&[&format!("{wrong}=1")]).unwrap_err().to_string();
        assert_eq!(said, format!("--set: there is no setting `{wrong}`; the nearest is `{nearest}`"));
    }
}

#[test]
fn a_bad_value_is_named_with_its_key_and_its_cause() {
    for (assignment, cause) in [
        ("snap.mode=login,controler", "snap.mode: `controler` is not a role"),
        ("snap.mode=controler", "the nearest is `controller`"),
        ("snap.mode=none,all", "goes with no other role"),
        ("compute.cpus=0", "compute.cpus: `0` is not more than zero"),
        ("compute.cpus=99999999999999999999999", "past the limit of 65536 CPUs"),
        ("compute.memory=0", "more than zero"),
        ("compute.gres=gpu:1,gpu:2", "names each thing once"),
        ("controller.administrators=alice", "a user that this host knows"),
        ("controller.listen=7817", "is not an address"),
        ("controller.listen=head:0", "is not an address"),
        ("controller.kill-grace=soon", "30 (seconds)"),
        ("partitions.a b.state=up", "partitions: `a b` is not a name"),
        ("cluster-name", "is not KEY=VALUE"),
    ] {
        let said = assigned(&[assignment]).unwrap_err().to_string();
        assert!(said.starts_with("--set: ") && said.contains(cause), "{said}");
    }
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    for (document, cause) in [
        (&b"compute:\n\tcpus: 4"[..], "line 2 is indented with a tab"),
        (b"cluster-name=lab", "`key: value`"),
        (b"compute.cpus: 1\ncompute: {cpus: 2}", "`compute.cpus` is set twice"),
        (b"compute.cpus: [1, 2]", "takes one value"),
        (b"compute.gres:\n- gpu: 2", "takes no blank"),
        (b"comptue:\n", "there is no setting `comptue`"),
        (b"cluster-name: caf\xe9", "not UTF-8"),
        (b"c\0:\0 \0d\0", "not UTF-8"),
        (b"\xff\xfec\0\0\xd8", "not UTF-8"),
    ] {
        let said = read(document).unwrap_err().to_string();
        assert!(said.starts_with("a.yaml: ") && said.contains(cause), "{said}");
    }
}

#[test]
fn the_default_partition_is_the_one_marked_or_batch_or_the_first() {
    let default = |assignments: &[&str]| {
        assigned(assignments).unwrap().partitions.into_iter().find(|each| each.default).map(|each| each.name)
    };
    assert_eq!(default(&["partitions.z.state=up", "partitions.a.state=up"]).unwrap(), "z");
    assert_eq!(default(&["partitions.z.state=up", "partitions.batch.state=up"]).unwrap(), "batch");
    assert_eq!(default(&["partitions.batch.state=up", "partitions.z.default=yes"]).unwrap(), "z");
    assert_eq!(default(&["partitions.z.default=no"]), None);
}

#[test]
fn settings_that_contradict_one_another_are_refused() {
    let two = assigned(&["partitions.a.default=true", "partitions.b.default=true"]);
    assert!(matches!(two, Err(Error::TwoDefaults { .. })));
    let long = assigned(&["partitions.a.max-time=1h", "partitions.a.default-time=2h"]);
    assert!(matches!(long, Err(Error::DefaultTime(_))));
}

#[test]
fn each_mode_runs_the_services_of_its_roles() {
    for (mode, services, node) in [
        ("none", "", false),
        ("login", "gateway compute", false),
        ("compute", "gateway compute", true),
        ("controller", "controller gateway compute", false),
        ("dbd, Compute", "dbd gateway compute", true),
        ("all", "controller dbd gateway compute", true),
    ] {
        let parsed: Mode = mode.parse().unwrap();
        let running: Vec<_> = Service::ALL.into_iter().filter(|each| parsed.runs(*each)).map(Service::name).collect();
        assert_eq!((running.join(" ").as_str(), parsed.offers_node()), (services, node), "{mode}");
    }
}

#[test]
fn a_change_shows_in_the_document_of_only_the_services_that_it_concerns() {
    let mut changed = Layers::default();
    changed.assign("compute.features=fast", &SET).unwrap();
    let differs = Service::ALL.map(|each| changed.document(Some(each)) != Layers::default().document(Some(each)));
    assert_eq!(differs, [false, false, false, true]);
}

#[test]
fn the_reference_is_current_and_its_example_is_valid() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (prose, _) = page.split_once(reference::MARKER).unwrap();
    let current = format!("{prose}{}\n{}", reference::MARKER, reference::table());
    if std::env::var_os("STOKEHOLD_BLESS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(page == current, "docs/settings.md is stale: STOKEHOLD_BLESS=1 cargo test -p stokehold-config");
    }
    let example = prose.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    assert_eq!(read(example).unwrap().partitions.len(), 2);
}

#[test]
fn the_table_gives_each_value_with_its_origin_and_can_be_read_back() {
    let mut layers = Layers::default();
    layers.set("snap.mode", "login,\n   dbd", &Origin::Snap).unwrap();
    let shown = table::render(&layers);
    let line =
        |key: &str| shown.lines().find(|line| line.starts_with(key)).unwrap().split_whitespace().collect::<Vec<_>>();
    assert_eq!(line("snap.mode"), ["snap.mode", "login,", "dbd", "snap", "set"]);
    assert_eq!(line("partitions.batch.default "), ["partitions.batch.default", "true", "default"]);
    assert_eq!(table::value(&shown, "snap.mode"), Some("login, dbd"));
}

#[test]
fn the_helper_refuses_system_users_unless_its_own_settings_allow_them() {
    let read = |json: &str| helper::Settings::read(json.as_bytes());
    let unset = read("{}").unwrap();
    assert_eq!((unset.allow_system_users, unset.min_uid), (false, 1000));
    let set = read(r#"{"allow-system-users": true, "min-uid": 500}"#).unwrap();
    assert_eq!((set.allow_system_users, set.min_uid), (true, 500));
    assert!(read(r#"{"minuid": 5}"#).unwrap_err().to_string().contains("the nearest is `min-uid`"));
    assert!(read(r#"{"min-uid": -5}"#).unwrap_err().to_string().contains("min-uid: `-5` is not a uid"));
}

fn key() -> impl Strategy<Value = String> {
    (0..ROWS.len(), "[a-c]").prop_map(|(row, name)| ROWS[row].key.replace(NAME, &name))
}

proptest! {
    #![proptest_config(model::seeded!(512))]

    #[test]
    fn what_is_accepted_survives_being_written_out_and_read_again(
        pairs in prop::collection::vec((key(), "[0-9]{1,3}[smhG]?|[a-c:,.0-9\\[\\] -]{0,8}|true|no|auto|~|\\PC{0,6}"), 0..12),
    ) {
        let mut layers = Layers::default();
        for (key, value) in pairs {
            let _ = layers.set(&key, &value, &SET);
        }
        prop_assert_eq!(read(layers.document(None)).ok(), layers.settings().ok());
    }

    #[test]
    fn any_document_is_read_or_refused_by_its_name(
        document in "((compute|partitions|cpus|a|<<|&x|\\*x|!t|\\?|~|1|\\.)|[:\\-\\[\\]{},'\"#] ?|\n {0,2}){0,24}",
    ) {
        if let Err(error) = read(&document) {
            prop_assert!(error.to_string().starts_with("a.yaml: "), "{}", error);
        }
    }
}

fn password(document: &str) -> String {
    let settings = read(format!("dbd.database: postgres://me@db/jobs\n{document}")).unwrap();
    settings.dbd.database.password.unwrap().0
}

#[test]
fn a_no_break_space_is_a_blank_around_a_value_and_is_kept_within_one() {
    // `~` stands for it.
    for (document, wanted) in [
        ("dbd.database-password: '~a~b:~#~'", "~a~b:~#~"),
        ("# it's\ndbd:\n~~database-password:~~'a''~b'~# \"so", "a'~b"),
        ("dbd: {currency:~eur,~database-password:~\"a\\\"~b\"~}", "a\"~b"),
        ("dbd.database-password:~it's~a~b~~# so", "it's~a~b"),
        ("dbd.database-password: |-\n  ~a:~b~\ncompute.cpus:~4", "~a:~b~"),
        ("dbd.database-password: 'a\u{85}\"\\ \u{2028} b'", "a\u{85}\"\\ \u{2028} b"),
        ("dbd: {\"database-password\":\"~a\u{85}b\"}", "~a\u{85}b"),
    ] {
        assert_eq!(password(&document.replace('~', "\u{a0}")), wanted.replace('~', "\u{a0}"), "{document}");
    }
}

proptest! {
    #![proptest_config(model::seeded!(256))]

    #[test]
    fn any_password_reaches_its_daemon_as_it_was_given(given in "([ \n\r\t\u{a0}\u{85}\u{2028}\u{feff}:#'\"|>\\\\-]|.){1,8}") {
        let mut layers = Layers::default();
        layers.set("dbd.database", "postgres://me@db/jobs", &SET).unwrap();
        layers.set("dbd.database-password", &given, &SET).unwrap();
        prop_assert_eq!(read(layers.document(None)).unwrap().dbd.database.password.unwrap().0, given);
    }
}

#[test]
fn a_hidden_partition_is_the_last_choice_for_the_default() {
    let settings = assigned(&["partitions.upkeep.hidden=true", "partitions.work.nodes=all"]).unwrap();
    assert_eq!(settings.partitions.iter().map(|partition| partition.default).collect::<Vec<_>>(), [false, true]);
}
