//! The manual's links lead somewhere, and its examples print what it shows.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

fn pages_beneath(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        // Cargo's folders, and the caches and virtual environments of Python's tools, hold other people's pages.
        let is_foreign =
            name.starts_with('.') || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|tag| path.join(tag).exists());
        if entry.file_type().unwrap().is_dir() && !is_foreign && name != "target" {
            pages.extend(pages_beneath(&path));
        } else if name.ends_with(".md") {
            pages.push(path);
        }
    }
    pages
}

/// The page without its fenced blocks.
fn prose(page: &Path) -> String {
    let text = format!("\n{}", fs::read_to_string(page).unwrap());
    text.split("\n```").step_by(2).collect()
}

/// The targets of the inline links, which are the only kind that the manual uses.
fn links(prose: &str) -> Vec<String> {
    let outside_code: String = prose.split('`').step_by(2).collect();
    outside_code.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned())).collect()
}

/// The anchors that GitHub gives the headings.
fn anchors(prose: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.chars().filter(|&letter| letter.is_alphanumeric() || matches!(letter, '-' | '_')).collect()
    };
    prose.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.parent().unwrap().join(path) };
    target.exists() && (anchor.is_empty() || anchors(&prose(&target)).iter().any(|known| known == anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut checked = Vec::new();
    for page in pages_beneath(&project()) {
        let relative = links(&prose(&page)).into_iter().filter(|link| !link.contains("://"));
        checked.extend(relative.map(|link| (page.clone(), link)));
    }
    assert!(checked.contains(&(project().join("README.md"), "docs/README.md".to_owned())));
    let broken: Vec<_> = checked.iter().filter(|(page, link)| !resolves(page, link)).collect();
    assert!(broken.is_empty(), "broken links: {broken:#?}");
}

#[test]
fn a_link_to_a_missing_file_or_heading_does_not_resolve() {
    let readme = project().join("README.md");
    assert!(resolves(&readme, "docs/settings.md#keys"));
    assert!(!resolves(&readme, "docs/settings.md#no-such-heading"));
    assert!(!resolves(&readme, "docs/no-such-page.md"));
}

#[test]
#[ignore = "needs root"]
fn every_example_prints_what_its_page_shows() {
    let mut driver = Command::new(project().join("tests/docs/examples.py"));
    let output = driver.arg(env!("CARGO_BIN_EXE_stokehold")).output().unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
}
