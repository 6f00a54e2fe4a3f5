//! Which of the submitter's variables go with a job or step.

use model::Text;
use model::environment::Environment;

/// A choice of variables, as `--export` makes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Export {
    pub base: Option<Base>,
    /// Each name, with its value unless the submitter's is meant.
    pub named: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

/// What goes along beside the variables that are named. Of two in one list, the greater stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// Those of a fresh login.
    None,
    /// Nothing.
    Nil,
    /// All of the submitter's.
    All,
}

impl Export {
    /// The variables of both. A later ALL, NONE or NIL replaces an earlier one.
    pub fn and(self, later: Self) -> Self {
        Self { base: later.base.or(self.base), named: [self.named, later.named].concat() }
    }

    /// Whether what is left out is made up for by the variables of a fresh login.
    pub fn wants_login(&self) -> bool {
        matches!(self.base, None | Some(Base::None))
    }
}

/// Everything, unless a list or a file says otherwise. `SLURM_*` always goes along.
pub fn select(
    own: impl Iterator<Item = (Text, Text)>,
    export: Option<&Export>,
    file: Option<&Environment>,
) -> Environment {
    let (all, named) =
        export.map_or((file.is_none(), &[][..]), |export| (export.base == Some(Base::All), &export.named));
    let wanted = |name: &[u8]| all || name.starts_with(b"SLURM_") || named.iter().any(|(wanted, _)| wanted == name);
    let filed = file.into_iter().flat_map(Environment::iter).map(|(name, value)| (name.into(), value.into()));
    let assigned = named.iter().filter_map(|(name, value)| Some((Text(name.clone()), Text(value.clone()?))));
    own.filter(|(name, _)| wanted(name.as_bytes())).chain(filed).chain(assigned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_named_goes_along_with_slurms_own_variables() {
        let own = [("A", "1"), ("B", "2"), ("SLURM_X", "3")].map(|(name, value)| (name.into(), value.into()));
        let export = Export { base: None, named: vec![(b"A".into(), None), (b"C".into(), Some(b"4".into()))] };
        assert_eq!(select(own.into_iter(), Some(&export), None).to_bytes(), b"A=1\0C=4\0SLURM_X=3\0");
        assert!(export.wants_login());
    }
}
