//! Reading `--export` and `--export-file`.

use std::path::PathBuf;

use api::export::{Base, Export};
use model::Text;
use model::environment::Environment;
use model::limits::ENVIRONMENT_BYTES;

use super::error::SubmitError;
use super::script::read_file;
use super::words;
use crate::Error;

/// As in Slurm, quotes round a whole item go, and those round a value stay.
pub fn parse(list: &[u8]) -> Export {
    let mut export = Export { base: None, named: Vec::new() };
    let mut follows_value = false;
    let mut commas = 1;
    for item in words::items(list) {
        let item = words::unquoted(item.as_bytes());
        let (name, value) = assignment(item).map_or((item, None), |(name, value)| (name, Some(value)));
        let name = name.trim_ascii();
        let base = match &item.trim_ascii().to_ascii_uppercase()[..] {
            b"" => {
                commas += 1;
                continue;
            }
            b"ALL" => Some(Base::All),
            b"NIL" => Some(Base::Nil),
            b"NONE" => Some(Base::None),
            _ => None,
        };
        let commas = std::mem::replace(&mut commas, 1);
        match export.named.last_mut() {
            _ if base.is_some() => export.base = export.base.max(base),
            // A shell has taken the quotes off SIZES="1,2,4", but no variable is called 2.
            Some((_, Some(earlier))) if follows_value && !is_name(name, value.is_some()) => {
                earlier.extend(std::iter::repeat_n(b',', commas));
                earlier.extend(item);
                continue;
            }
            _ => export.named.push((name.to_vec(), value.map(<[u8]>::to_vec))),
        }
        follows_value = value.is_some();
    }
    export
}

/// For each name that follows a value and is not among `exported`: it may have been meant as a part of that value.
pub fn doubts(export: &Export, exported: &Environment) -> Vec<String> {
    let doubt = |pair: &[(Vec<u8>, Option<Vec<u8>>)]| {
        let [(first, Some(value)), (name, None)] = pair else { return None };
        let [first, value, name] = [first, value, name].map(|bytes| Text::from(&bytes[..]).clipped(80));
        exported.get(&name.to_string()).is_none().then(|| {
            format!(
                "in --export, {name} is taken for a variable, and is not set; if it is a part of {first}'s value, \
                     write '\"{first}={value},{name}\"'"
            )
        })
    };
    export.named.windows(2).filter_map(doubt).collect()
}

/// Names such as `my.name` are odd but possible, so one that is given a value need only start well. Bash exports a
/// function as `BASH_FUNC_name%%`.
fn is_name(name: &[u8], has_value: bool) -> bool {
    let starts_well = name.first().is_some_and(|&first| first.is_ascii_alphabetic() || first == b'_');
    starts_well && (has_value || name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_%".contains(byte)))
}

fn assignment(item: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = item.iter().position(|&byte| byte == b'=').filter(|&at| at > 0)?;
    Some((&item[..at], &item[at + 1..]))
}

/// `--export-file`: assignments that each end in a NUL, from a file or a descriptor.
pub fn read(source: &Text) -> Result<Environment, Error> {
    let path = match source.as_bytes().iter().all(u8::is_ascii_digit) {
        true => PathBuf::from(format!("/dev/fd/{source}")),
        false => source.as_path().to_owned(),
    };
    let bytes = read_file(&path, ENVIRONMENT_BYTES)
        .map_err(|error| SubmitError::ExportFileUnreadable { file: source.clone(), cause: error })?;
    let entries = bytes.split(|&byte| byte == 0).filter(|entry| !entry.trim_ascii().is_empty()).map(|entry| {
        let malformed =
            || Error::from(SubmitError::ExportFileEntry { file: source.clone(), entry: Text::from(entry).clipped(80) });
        assignment(entry).ok_or_else(malformed)
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use api::export::select;
    use proptest::prelude::*;

    use super::*;

    fn selected(list: &str) -> String {
        let own = [("A", "1"), ("B", "2"), ("SLURM_X", "3")].map(|(name, value)| (name.into(), value.into()));
        let bytes = select(own.into_iter(), Some(&parse(list.as_bytes())), None).to_bytes();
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
    fn what_cannot_be_a_name_goes_on_the_value_before_it() {
        assert_eq!(
            selected("S=1,2,4,A,F=a.txt,b.txt,O=-a=1,-b=2,"),
            "A=1 F=a.txt,b.txt O=-a=1,-b=2 S=1,2,4 SLURM_X=3 "
        );
        let doubts = doubts(&parse(b"UNSET,C=red,green,D=1,A"), &Environment::from_bytes(b"A=1\0"));
        assert!(matches!(&doubts[..], [doubt] if doubt.ends_with(r#"'"C=red,green"'"#)), "{doubts:?}");
    }

    #[test]
    fn a_directives_quotes_protect_commas_unless_they_are_round_the_whole_list() {
        let exported = |header: &str| {
            let export = crate::submit::reader::tests::read(crate::submit::Front::Sbatch, header, "").unwrap().export;
            let bytes = select([("B".into(), "2".into())].into_iter(), export.as_ref(), None).to_bytes();
            String::from_utf8(bytes).unwrap().replace('\0', " ")
        };
        assert_eq!(exported(r#"#SBATCH --export=ALL,C="x,y",'D=a,E=b',F=p\,q"#), "B=2 C=x,y D=a,E=b F=p,q ");
        assert_eq!(exported(r#"#SBATCH --export C="x,y""#), "C=x,y ");
        assert_eq!(exported(r#"#SBATCH --export="ALL,C=x,D=y" # so"#), "B=2 C=x D=y ");
        assert_eq!(exported(r#"#PBS -v C='x,y',D=z"#), "B=2 C=x,y D=z ");
        assert_eq!(exported("#SBATCH --export=ALL\n#SBATCH --export=C=x --export=D=y"), "B=2 C=x D=y ");
        assert_eq!(exported("#SBATCH --export=ALL,C=x --export=NONE"), "C=x ");
    }

    #[test]
    fn only_all_and_nil_go_without_a_login() {
        let logins = ["ALL", "ALL,A=1", "NIL", "NONE", "A"].map(|list| parse(list.as_bytes()).wants_login());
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
