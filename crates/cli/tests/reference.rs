//! `docs/commands` says what the commands' tables say.

use std::path::Path;

use stokehold_cli::manual::{reference, with_tables};

#[test]
fn the_generated_end_of_each_page_is_fresh() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/commands");
    let renews = std::env::var_os("STOKEHOLD_BLESS").is_some_and(|value| value == "1");
    let mut stale = Vec::new();
    for (name, tables) in reference() {
        let title = format!("# {}", name.trim_end_matches(".md"));
        let page = std::fs::read_to_string(folder.join(&name)).unwrap_or(title);
        match with_tables(&page, &tables) {
            fresh if fresh == page => {}
            fresh if renews => std::fs::write(folder.join(&name), fresh).unwrap(),
            _ => stale.push(name),
        }
    }
    assert!(stale.is_empty(), "stale: {stale:?}; run STOKEHOLD_BLESS=1 cargo test -p stokehold-cli --test reference");
}
