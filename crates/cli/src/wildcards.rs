//! Patterns in which `*` stands for anything, `?` for one byte, and all else for itself.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Matches a name that any of the patterns does.
pub fn compile<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let mut glob = String::new();
        for character in pattern.chars() {
            match character {
                // `**` would stand for folders.
                '*' if glob.ends_with('*') => {}
                '*' | '?' => glob.push(character),
                _ => glob += &globset::escape(character.encode_utf8(&mut [0; 4])),
            }
        }
        set.add(GlobBuilder::new(&glob).backslash_escape(false).build()?);
    }
    set.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stars_and_question_marks_are_special() {
        let set = compile(["a**z", "in?.{x,y}", "[1]\\"]).unwrap();
        assert!(["az", "a.b/z", "in1.{x,y}", "[1]\\"].iter().all(|name| set.is_match(name)));
        assert!(!["a", "in1.x", "in.{x,y}", "1"].iter().any(|name| set.is_match(name)));
    }
}
