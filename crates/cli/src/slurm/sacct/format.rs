//! `--format`: which fields it names, and how wide.

use model::Text;

use super::error::SacctError;
use super::fields::Field;
use super::line::Line;
use crate::Error;
use crate::command::List;
use crate::table::accounting::{self, Selected, WIDEST};

const MOST_FIELDS: usize = 10_000;

pub type Reader = fn(&Line<'_>) -> String;

/// Reads `JobID,state%20,nodelist%-40`, choosing among `fields`.
pub fn columns(format: &str, fields: &[Field]) -> Result<Vec<Selected<Reader>>, Error> {
    let mut columns = Vec::new();
    for item in accounting::items(format) {
        let (name, width) = accounting::name_and_width(item);
        let bad_width = || SacctError::InvalidWidth { item: quoted(item), limit: WIDEST };
        let width = width.map(|width| accounting::width(width).ok_or_else(bad_width)).transpose()?;
        let named = if name.eq_ignore_ascii_case("all") { fields } else { std::slice::from_ref(named(name, fields)?) };
        for field in named {
            let width = width.unwrap_or(field.width);
            columns.push(Selected { title: field.name, width, kind: field.kind, field: field.value });
        }
        if columns.len() > MOST_FIELDS {
            return Err(SacctError::TooManyFields { limit: MOST_FIELDS }.into());
        }
    }
    if columns.is_empty() { Err(SacctError::UnknownField { name: quoted(format) }.into()) } else { Ok(columns) }
}

fn named<'f>(name: &str, fields: &'f [Field]) -> Result<&'f Field, Error> {
    let begins = |field: &&Field| field.name.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let exact = fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
    exact.or_else(|| fields.iter().find(begins).filter(|_| !name.is_empty())).ok_or_else(|| {
        let lower: String = name.to_ascii_lowercase().chars().take(40).collect();
        let distances =
            fields.iter().map(|field| (strsim::osa_distance(&lower, &field.name.to_lowercase()), field.name));
        match distances.min() {
            Some((distance, nearest)) if distance <= 3 && distance < name.len() => {
                SacctError::MisspeltField { name: quoted(name), nearest }.into()
            }
            _ => SacctError::UnknownField { name: quoted(name) }.into(),
        }
    })
}

fn quoted(name: &str) -> Text {
    Text::from(name).clipped(80)
}

/// For the reference.
pub fn list(fields: &[Field]) -> List {
    let mut entries: Vec<(String, String)> =
        fields.iter().map(|field| (field.name.into(), field.help.into())).collect();
    entries.sort_by_key(|(name, _)| name.to_lowercase());
    ("Fields", entries)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::sacct::fields::FIELDS;

    fn names(format: &str) -> String {
        columns(format, FIELDS).unwrap().iter().map(|column| column.title).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn an_abbreviation_means_what_it_means_in_slurm() {
        let short = "allocc,c,cp,cputimer,e,ex,j,jobidr,JOBN,maxr,n,no,p,r,res,st,stat,su,t,to,u,us,tresusageinmaxn";
        let long = "AllocCPUS Cluster CPUTime CPUTimeRAW Elapsed ExitCode JobID JobIDRaw JobName MaxRSS NCPUS NodeList \
                    Partition Reason Reservation Start State Submit Timelimit TotalCPU UID User TRESUsageInMaxNode";
        assert_eq!(names(short), long);
        assert_eq!(columns("all", FIELDS).unwrap().len(), FIELDS.len());
        assert!(FIELDS.iter().all(|field| names(&field.name.to_lowercase()) == field.name));
    }

    #[test]
    fn a_bad_format_names_its_fault() {
        let said = |format| columns(format, FIELDS).unwrap_err().to_string();
        assert_eq!(said("jobid,elasped"), "Invalid field requested: \"elasped\"; did you mean Elapsed?");
        let error = columns("elasped", FIELDS).unwrap_err();
        assert!(matches!(error.failure(), Some(SacctError::MisspeltField { nearest: "Elapsed", .. })));
        assert!(said("state%99999999").contains("limit is 10000"));
        assert!(["", ",", "%5", "state%x", "é"].iter().all(|format| said(format).starts_with("Invalid field")));
    }

    proptest! {
        #![proptest_config(model::seeded!(2048))]

        #[test]
        fn any_format_is_read_or_refused(format in "([a-zé]{0,4}(%-?[0-9]{0,11})?,?){0,4}") {
            if let Ok(columns) = columns(&format, FIELDS) {
                let mut out = Vec::new();
                accounting::Listing::new(columns, &accounting::Form::default()).header(&mut out).unwrap();
                let lines = String::from_utf8(out).unwrap();
                let (names, rule) = lines.split_once('\n').unwrap();
                prop_assert_eq!(names.len() + 1, rule.len());
            }
        }
    }
}
