//! No crate has a circle between its top-level modules.
//!
//! A module uses another if it has a path that leads there: by `crate::` or `super::`, or by a name that `lib.rs`
//! re-exports. What `lib.rs` defines itself counts as one more module. Test code and generated code are left out.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use petgraph::graphmap::DiGraphMap;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree};

/// The name of the root among the top-level modules.
const ROOT: &str = "lib.rs";

#[test]
fn no_crate_has_a_circle_between_its_top_level_modules() {
    let mut report = String::new();
    for folder in workspace_crates() {
        let uses = uses_between_modules(&folder.join("src"));
        for circle in circles(&uses) {
            report += &format!("{}: {}\n", folder.file_name().unwrap().display(), circle.join(", "));
            for ((user, used), example) in &uses {
                if circle.contains(user) && circle.contains(used) {
                    report += &format!("    {user} uses {used}: {example}\n");
                }
            }
        }
    }
    assert!(report.is_empty(), "these modules use one another in a circle:\n{report}");
}

fn workspace_crates() -> Vec<PathBuf> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let mut folders = vec![workspace.join("helper"), workspace.join("hooks")];
    for entry in fs::read_dir(workspace.join("crates")).unwrap() {
        folders.push(entry.unwrap().path());
    }
    folders.sort();
    folders
}

/// For each top-level module and one that it uses, an example of that use.
type Uses = BTreeMap<(String, String), String>;

fn uses_between_modules(src: &Path) -> Uses {
    let mut modules = Vec::new();
    load(Vec::new(), parse(&src.join("lib.rs")), src, &mut modules);
    let owners = owners_of_root_names(&modules);
    let mut uses = Uses::new();
    for module in &modules {
        for name in module.root_names_used() {
            if let Some(owner) = owners.get(&name)
                && owner != module.top_level()
            {
                let example = format!(
                    "`{name}` in crate{}",
                    module.path.iter().map(|part| format!("::{part}")).collect::<String>()
                );
                uses.entry((module.top_level().to_owned(), owner.clone())).or_insert(example);
            }
        }
    }
    uses
}

/// Each group of modules that can all reach one another, in order of name.
fn circles(uses: &Uses) -> Vec<Vec<String>> {
    let graph: DiGraphMap<&str, ()> = uses.keys().map(|(user, used)| (user.as_str(), used.as_str())).collect();
    let mut circles = Vec::new();
    for mut group in petgraph::algo::tarjan_scc(&graph) {
        if group.len() > 1 {
            group.sort();
            circles.push(group.into_iter().map(str::to_owned).collect());
        }
    }
    circles.sort();
    circles
}

/// A module at any depth, without the modules in it.
struct Module {
    /// Empty for the root.
    path: Vec<String>,
    items: Vec<Item>,
}

fn parse(file: &Path) -> Vec<Item> {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

/// Adds a module and all those beneath it, whose files are in `folder`.
fn load(path: Vec<String>, items: Vec<Item>, folder: &Path, modules: &mut Vec<Module>) {
    let mut own_items = Vec::new();
    for item in items.into_iter().filter(|item| !has_attribute(item, "cfg (test)")) {
        let Item::Mod(child) = item else {
            own_items.push(item);
            continue;
        };
        let name = child.ident.to_string();
        let child_folder = folder.join(&name);
        let items = match child.content {
            Some((_, items)) => items,
            None if child_folder.join("mod.rs").exists() => parse(&child_folder.join("mod.rs")),
            None => parse(&child_folder.with_extension("rs")),
        };
        load([path.as_slice(), &[name]].concat(), items, &child_folder, modules);
    }
    modules.push(Module { path, items: own_items });
}

/// Each kind of item keeps its attributes in a field of its own, but they all come first among its tokens.
fn has_attribute(item: &Item, wanted: &str) -> bool {
    let tokens: Vec<TokenTree> = item.to_token_stream().into_iter().collect();
    let mut attributes = tokens.chunks_exact(2).map_while(|pair| match pair {
        [TokenTree::Punct(hash), TokenTree::Group(attribute)] if hash.as_char() == '#' => Some(attribute),
        _ => None,
    });
    attributes.any(|attribute| attribute.stream().to_string() == wanted)
}

/// For each NAME that `crate::NAME` can stand for, the top-level module that it belongs to.
fn owners_of_root_names(modules: &[Module]) -> BTreeMap<String, String> {
    let mut owners = BTreeMap::new();
    let root = modules.iter().find(|module| module.path.is_empty()).unwrap();
    for import in root.imports() {
        let Some(source) = import.path.iter().find(|part| !["crate", "self"].contains(&part.as_str())) else {
            continue;
        };
        for module in modules.iter().filter(|module| module.path.first() == Some(source)) {
            let names = match &import.name {
                Some(name) => vec![name.clone()],
                None => module.defined_names(),
            };
            owners.extend(names.into_iter().map(|name| (name, source.clone())));
        }
    }
    for module in modules {
        let exported_macros = module.items.iter().filter(|item| has_attribute(item, "macro_export"));
        let mut names: Vec<String> = exported_macros.filter_map(name_of).collect();
        match module.path.first() {
            Some(top_level) => names.push(top_level.clone()),
            None => names.extend(module.defined_names()),
        }
        owners.extend(names.into_iter().map(|name| (name, module.top_level().to_owned())));
    }
    owners
}

impl Module {
    fn top_level(&self) -> &str {
        self.path.first().map_or(ROOT, String::as_str)
    }

    fn defined_names(&self) -> Vec<String> {
        self.items.iter().filter_map(name_of).collect()
    }

    fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for item in &self.items {
            if let Item::Use(item) = item {
                flatten(&item.tree, &[], &mut imports);
            }
        }
        imports
    }

    /// The names in the root that this module's paths may lead to. Some are no such names at all.
    fn root_names_used(&self) -> BTreeSet<String> {
        let is_root = self.path.is_empty();
        let mut paths = Vec::new();
        for item in &self.items {
            // To re-export a name is not to use it.
            if !(is_root && matches!(item, Item::Use(_))) {
                collect_paths(item.to_token_stream(), &[], &mut paths);
            }
        }
        let imports_all = |path: &Vec<String>| self.beyond_root(path).is_some_and(|rest| rest == ["*"]);
        let has_root_in_scope = is_root || paths.iter().any(imports_all);
        let mut names = BTreeSet::new();
        for path in &paths {
            match self.beyond_root(path) {
                Some(rest) => names.extend(rest.first().cloned()),
                None if has_root_in_scope => names.extend(path.first().cloned()),
                None => {}
            }
        }
        names
    }

    /// The rest of a path that begins by going to the root.
    fn beyond_root<'a>(&self, path: &'a [String]) -> Option<&'a [String]> {
        let supers = path.iter().take_while(|part| *part == "super").count();
        if path[0] == "crate" || (path[0] == "self" && self.path.is_empty()) {
            Some(&path[1..])
        } else if supers > 0 && supers == self.path.len() {
            Some(&path[supers..])
        } else {
            None
        }
    }
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

/// One leaf of a `use`.
struct Import {
    path: Vec<String>,
    /// None for `*`.
    name: Option<String>,
}

fn flatten(tree: &UseTree, prefix: &[String], imports: &mut Vec<Import>) {
    let extended = |last: &syn::Ident| [prefix, &[last.to_string()]].concat();
    match tree {
        UseTree::Path(step) => flatten(&step.tree, &extended(&step.ident), imports),
        UseTree::Name(leaf) => imports.push(Import { path: extended(&leaf.ident), name: Some(leaf.ident.to_string()) }),
        UseTree::Rename(leaf) => {
            imports.push(Import { path: extended(&leaf.ident), name: Some(leaf.rename.to_string()) })
        }
        UseTree::Glob(_) => imports.push(Import { path: prefix.to_vec(), name: None }),
        UseTree::Group(group) => {
            for tree in &group.items {
                flatten(tree, prefix, imports);
            }
        }
    }
}

/// Every `a::b::c` among the tokens, with `a::{b, c}` spelt out. Tokens are read rather than a syntax tree, so that
/// paths within macros count too.
fn collect_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let mut rest = tokens.as_slice();
    while let [first, after @ ..] = rest {
        rest = after;
        match first {
            TokenTree::Group(group) => collect_paths(group.stream(), &[], paths),
            TokenTree::Ident(name) => rest = read_path([prefix, &[name.to_string()]].concat(), after, paths),
            _ => {}
        }
    }
}

/// Adds the path that has begun as `path`, and returns the tokens after it.
fn read_path<'a>(mut path: Vec<String>, mut rest: &'a [TokenTree], paths: &mut Vec<Vec<String>>) -> &'a [TokenTree] {
    while let [TokenTree::Punct(first), TokenTree::Punct(second), next, after @ ..] = rest
        && [first.as_char(), second.as_char()] == [':', ':']
    {
        rest = after;
        if let TokenTree::Group(group) = next {
            collect_paths(group.stream(), &path, paths);
            return rest;
        }
        path.push(next.to_string());
    }
    // A lone name in lower case is mostly a variable or a field, whatever module shares it. A call is not.
    let is_call =
        matches!(rest, [TokenTree::Group(group), ..] if group.delimiter() == proc_macro2::Delimiter::Parenthesis);
    if path.len() > 1 || is_call || path[0].starts_with(char::is_uppercase) {
        paths.push(path);
    }
    rest
}

fn circles_in_made_up_crate(files: &[(&str, &str)]) -> Vec<Vec<String>> {
    let src = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = src.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    circles(&uses_between_modules(src.path()))
}

/// Module `a` uses `b`. The question is whether `b`, or `inner` within it, leads back.
fn circles_with(b: &str, inner: &str) -> Vec<Vec<String>> {
    let root = "mod a; mod b; mod c; pub use a::{First, Second as Renamed}; pub use c::*; pub use std::fmt::Error;";
    let a = "use crate::b; pub struct First; pub struct Second; #[macro_export] macro_rules! shout { () => {} }";
    let b = format!("mod inner; {b}");
    let c = "pub struct Globbed(crate::First);";
    circles_in_made_up_crate(&[("lib.rs", root), ("a.rs", a), ("b/mod.rs", &b), ("b/inner.rs", inner), ("c.rs", c)])
}

#[test]
fn a_circle_is_found_however_its_path_is_written() {
    for (b, inner) in [
        ("use crate::a::First;", ""),
        ("use crate::{Error, a::{self, First}};", ""),
        ("use super::a;", ""),
        ("use crate::First;", ""),
        ("fn f() -> Vec<crate::Renamed> {}", ""),
        ("fn f() { println!(\"{}\", crate::a::NAME); }", ""),
        ("fn f() { crate::shout!(); }", ""),
        ("use super::*; fn f(_: First) {}", ""),
        ("mod inline { use super::super::a; }", ""),
        ("", "use super::super::a::First;"),
    ] {
        assert_eq!(circles_with(b, inner), [["a", "b"]], "{b}{inner}");
    }
    assert_eq!(circles_with("use crate::Globbed;", ""), [["a", "b", "c"]]);
}

#[test]
fn tests_comments_strings_and_namesakes_make_no_circle() {
    for (b, inner) in [
        ("#[cfg(test)] mod tests { use crate::a; }", ""),
        ("/// Like [`crate::a`].\n#[cfg(test)] use crate::a;", ""),
        ("/// Like [`crate::a`].\nconst PATH: &str = \"crate::a\";", ""),
        ("use crate::Error; struct First; fn f(a: First) {}", ""),
        ("use super::*; fn f(a: u8) {}", ""),
        ("mod a {}", "use super::a;"),
    ] {
        assert!(circles_with(b, inner).is_empty(), "{b}{inner}");
    }
}

#[test]
fn what_the_root_defines_counts_as_a_module() {
    let with_root = |root| circles_in_made_up_crate(&[("lib.rs", root), ("a.rs", "pub struct Used(crate::Error);")]);
    assert_eq!(with_root("mod a; pub enum Error { Bad(a::Used) }"), [["a", ROOT]]);
    assert_eq!(with_root("mod a; use a::Used; pub struct Error(Used);"), [["a", ROOT]]);
    assert!(with_root("mod a; pub use a::Used; pub struct Error;").is_empty());
}
