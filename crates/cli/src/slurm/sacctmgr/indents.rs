//! How far the lines of the account tree are indented in `sacctmgr` and `sshare`.

use std::collections::BTreeMap;

use model::Association;

/// As in Slurm, a line of a tree is indented only beneath an account that has a line too.
#[derive(Default)]
pub struct Indents<'a>(BTreeMap<&'a str, usize>);

impl<'a> Indents<'a> {
    /// Lines come from the top down. `account` is for the line of an account itself.
    pub fn beneath(&mut self, above: Option<&str>, account: Option<&'a str>) -> usize {
        let indent = above.and_then(|above| self.0.get(above)).map_or(0, |indent| indent + 1);
        self.0.extend(account.map(|account| (account, indent)));
        indent
    }

    pub fn of(&mut self, association: &'a Association) -> usize {
        let key = &association.key;
        self.beneath(association.above(), key.user.is_none().then_some(key.account.as_str()))
    }
}
