//! Which of the submitter's variables go with a job or step.

use std::path::PathBuf;

use model::Text;
use model::environment::Environment;
use model::limits::ENVIRONMENT_BYTES;

use super::script::read_file;
use crate::Error;

/// `--export`.
#[derive(Debug, PartialEq, Eq)]
pub struct Export {
    all: bool,
    /// What is left out is made up for by the variables of a fresh login.
    pub login: bool,
    /// Each name, with its value unless the submitter's is meant.
    named: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Export {
    pub fn parse(list: &[u8]) -> Self {
        let (mut all, mut nil, mut named) = (false, false, Vec::new());
        for item in items(list) {
            match assignment(item) {
                Some((name, value)) => named.push((name.trim_ascii().to_vec(), Some(value.to_vec()))),
                None => match &item.trim_ascii().to_ascii_uppercase()[..] {
                    b"ALL" => all = true,
                    b"NIL" => nil = true,
                    b"NONE" | b"" => {}
                    _ => named.push((item.trim_ascii().to_vec(), None)),
                },
            }
        }
        Self { all, login: !all && !nil, named }
    }
}

fn assignment(item: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = item.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?;
    Some((&item[..at], &item[at + 1..]))
}

/// A comma between quotes separates nothing. As in Slurm, quotes round a whole item go, and those round a value stay.
fn items(mut list: &[u8]) -> Vec<&[u8]> {
    let mut items = Vec::new();
    while !list.is_empty() {
        let mut end = 0;
        while let Some(byte) = list.get(end).filter(|&&byte| byte != b',') {
            let opens = b"\"'".contains(byte) && (end == 0 || list[end - 1] == b'=');
            let quoted = opens.then(|| list[end + 1..].iter().position(|other| other == byte)).flatten();
            end += quoted.map_or(1, |length| length + 2);
        }
        items.push(match &list[..end] {
            [open @ (b'"' | b'\''), inner @ .., close] if open == close => inner,
            item => item,
        });
        list = list.get(end + 1..).unwrap_or_default();
    }
    items
}

/// `--export-file`: assignments that each end in a NUL, from a file or a descriptor.
pub fn read(source: &Text) -> Result<Environment, Error> {
    let path = match source.as_bytes().iter().all(u8::is_ascii_digit) {
        true => PathBuf::from(format!("/dev/fd/{source}")),
        false => source.as_path().to_owned(),
    };
    let problem = |why: String| Error::failed(format!("Could not open user environment file {source}: {why}"));
    let bytes = read_file(&path, ENVIRONMENT_BYTES).map_err(|error| problem(error.to_string()))?;
    let entries = bytes.split(|&byte| byte == 0).filter(|entry| !entry.trim_ascii().is_empty()).map(|entry| {
        let malformed = || problem(format!("`{}` is not NAME=value", Text::from(entry).clipped(80)));
        assignment(entry).ok_or_else(malformed)
    });
    entries.collect()
}

/// Everything, unless a list or a file says otherwise. `SLURM_*` always goes along.
pub fn select(
    own: impl Iterator<Item = (Text, Text)>,
    export: Option<&Export>,
    file: Option<&Environment>,
) -> Environment {
    let (all, named) = export.map_or((file.is_none(), &[][..]), |export| (export.all, &export.named));
    let wanted = |name: &[u8]| all || name.starts_with(b"SLURM_") || named.iter().any(|(wanted, _)| wanted == name);
    let filed = file.into_iter().flat_map(Environment::iter).map(|(name, value)| (name.into(), value.into()));
    let assigned = named.iter().filter_map(|(name, value)| Some((Text(name.clone()), Text(value.clone()?))));
    own.filter(|(name, _)| wanted(name.as_bytes())).chain(filed).chain(assigned).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn selected(list: &str) -> String {
        let own = [("A", "1"), ("B", "2"), ("SLURM_X", "3")].map(|(name, value)| (name.into(), value.into()));
        let bytes = select(own.into_iter(), Some(&Export::parse(list.as_bytes())), None).to_bytes();
        String::from_utf8(bytes).unwrap().replace('\0', " ")
    }

    #[test]
    fn a_list_picks_and_sets_variables_and_slurms_own_always_go() {
        assert_eq!(selected("NONE"), "SLURM_X=3 ");
        assert_eq!(selected("A,C=a=b,UNSET"), "A=1 C=a=b SLURM_X=3 ");
        assert_eq!(selected("A=new,all"), "A=new B=2 SLURM_X=3 ");
    }

    #[test]
    fn quotes_protect_commas() {
        assert_eq!(selected(r#""D=r,s",E="x,y",F=it's,G=it's"#), r#"D=r,s E="x,y" F=it's G=it's SLURM_X=3 "#);
    }

    #[test]
    fn only_all_and_nil_go_without_a_login() {
        let logins = ["ALL", "ALL,A=1", "NIL", "NONE", "A"].map(|list| Export::parse(list.as_bytes()).login);
        assert_eq!(logins, [false, false, false, true, true]);
    }

    proptest! {
        #![proptest_config(model::seeded!(256))]

        #[test]
        fn any_list_keeps_slurms_variables(list in "[A,=\"' é]{0,16}") {
            prop_assert!(selected(&list).contains("SLURM_X=3 "));
        }
    }
}
