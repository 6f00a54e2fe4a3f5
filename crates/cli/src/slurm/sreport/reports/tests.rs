//! The expected text is what Slurm 22.05 printed for the same jobs, but for the users, who are numbers here.

use api::UsageLine;
use model::{Association, AssociationEntry, TresSeconds};

use super::super::fields::{Style, Unit};
use super::*;
use crate::table::Parsable;

const ALICE: Uid = Uid(900_001);
const BOB: Uid = Uid(900_002);

fn printed(report: Report, unit: &str, parsable: Option<Parsable>, tres: &[&str], words: &[&str]) -> Vec<String> {
    let line = |uid, account: &str, seconds| {
        let used = vec![TresSeconds { tres: "cpu".into(), seconds }];
        UsageLine { uid, account: account.into(), used, ..UsageLine::default() }
    };
    let lines = vec![
        line(ALICE, "physics", 2058.0),
        line(BOB, "physics", 2029.0),
        line(BOB, "chemistry_department_long", 9087.0),
        line(ALICE, "deleted", 4029.0),
    ];
    let cpu = Capacity { reported: 691_200.0, allocated: 22_232.0, planned: 4800.0, ..Capacity::default() };
    let memory = Capacity { reported: 691_200_000.0, allocated: 22_232_000.0, ..Capacity::default() };
    let capacity = vec![Capacity { tres: "cpu".into(), ..cpu }, Capacity { tres: "mem".into(), ..memory }];
    let mut tally = Tally::default();
    let mut associations = Associations::first();
    let mut out = Vec::new();
    tally.count(UsagePage { lines, capacity, ..UsagePage::default() });
    for (name, parent) in [("science", ROOT), ("physics", "science"), ("chemistry_department_long", "science")] {
        associations
            .put(AssociationEntry::Association(Association::new(AssociationKey::of_account(name), Some(parent))));
    }
    let conditions = Conditions::parse(report, words).unwrap();
    let style = Style { unit: Unit::parse(unit).unwrap(), parsable, no_header: false };
    let format = report.format(!tres.is_empty()).split(',');
    let columns = Columns::new(format, report != Report::Utilization, conditions.tree, style).unwrap();
    let tres: Vec<String> = tres.iter().map(|name| (*name).into()).collect();
    columns
        .print(&mut out, &Default::default(), &tally.rows("lab", report, &tres, &conditions, &associations))
        .unwrap();
    String::from_utf8(out).unwrap().lines().skip(4).map(str::to_owned).collect()
}

#[test]
fn utilization_is_laid_out_as_in_slurm() {
    let expected = [
        "  Cluster Allocate     Down PLND Dow     Idle  Planned Reported ",
        "--------- -------- -------- -------- -------- -------- -------- ",
        "      lab      371        0        0    11069       80    11520 ",
    ];
    assert_eq!(printed(Report::Utilization, "min", None, &[], &[]), expected);
    let expected = "lab|22232(3.22%)|0(0.00%)|0(0.00%)|664168(96.09%)|4800(0.69%)|691200(100.00%)";
    assert_eq!(printed(Report::Utilization, "secper", Some(Parsable::Between), &[], &[])[1], expected);
    let expected = [
        "  Cluster      TRES Name Allocate     Down PLND Dow      Idle  Planned  Reported ",
        "--------- -------------- -------- -------- -------- --------- -------- --------- ",
        "      lab            cpu    22232        0        0    664168     4800    691200 ",
        "      lab            mem 22232000        0        0 668968000        0 691200000 ",
        "      lab         energy        0        0        0         0        0         0 ",
    ];
    assert_eq!(printed(Report::Utilization, "s", None, &["all"], &[])[..5], expected);
}

#[test]
fn an_account_counts_all_beneath_it_and_one_that_is_gone_is_beneath_root() {
    let expected = [
        "  Cluster Account                  Login     Proper Name     Used   Energy ",
        "--------- -------------------- --------- --------------- -------- -------- ",
        "      lab root                                                287        0 ",
        "      lab  deleted                                             67        0 ",
        "      lab   deleted               900001                       67        0 ",
        "      lab  science                                            220        0 ",
        "      lab   chemistry_departm+                                151        0 ",
        "      lab    chemistry_depart+    900002                      151        0 ",
        "      lab   physics                                            68        0 ",
        "      lab    physics              900001                       34        0 ",
        "      lab    physics              900002                       34        0 ",
    ];
    assert_eq!(printed(Report::AccountByUser, "m", None, &[], &["tree"]), expected);
    let chosen =
        printed(Report::AccountByUser, "percent", Some(Parsable::AfterEach), &[], &["accounts=science", "900001"]);
    assert_eq!(chosen[1..], ["lab|physics|900001||0.30%|0.00%|"]);
}

#[test]
fn the_top_users_come_greatest_first_by_account_or_grouped() {
    let top = |words| printed(Report::Top, "minutes", Some(Parsable::Between), &[], words).split_off(1);
    assert_eq!(top(&["topcount=2"]), ["lab|900002||chemistry_department_long|151|0", "lab|900001||deleted|67|0"]);
    let grouped = ["lab|900002||chemistry_department_long, physics|185|0", "lab|900001||deleted, physics|101|0"];
    assert_eq!(top(&["group"]), grouped);
    assert_eq!(top(&["accounts=physics", "users=900002"]), ["lab|900002||physics|34|0"]);
}

#[test]
fn a_field_of_another_report_or_a_bad_width_is_refused() {
    for format in ["login", "bogus", "", "idle%0", "idle%1001", "idle%x", "é"] {
        assert!(Columns::new([format], false, false, Style::default()).is_err(), "{format}");
    }
}
