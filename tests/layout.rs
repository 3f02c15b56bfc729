//! The source's imports point down its layers, and make no circles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the top, as in `docs/architecture.md`.
const LAYERS: &str = "interop testing vision combinators transform reader format storage sampler collate \
    pipeline stream stage data stats system error random";

type Imports = BTreeMap<String, BTreeSet<String>>;

/// Adds the modules in `folder`, as in `pipeline::run::mark`, with their text before any tests.
fn read(folder: &Path, prefix: &str, modules: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}::{}", path.file_stem().unwrap().to_str().unwrap());
        if path.is_dir() {
            read(&path, &name, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(path).unwrap();
            let code = text.split("#[cfg(test)]\nmod ").next().unwrap();
            modules.insert(name.trim_end_matches("::mod").into(), code.into());
        }
    }
}

/// The full paths that the module `name` has in a `use`.
fn paths(name: &str, code: &str) -> Vec<String> {
    let starts = ["\nuse ", "\npub use ", "\npub(crate) use "];
    let trees = starts.iter().flat_map(|start| code.split(start).skip(1));
    let paths = trees.map(|rest| rest.split(';').next().unwrap()).flat_map(|tree| {
        let (start, names) = tree.split_once('{').unwrap_or(("", tree));
        let names = names.trim_end_matches([',', '\n', '}']).split(',');
        names.map(move |name| format!("{start}{}", name.trim()))
    });
    let full = |path: String| {
        let mut parts = Vec::from_iter(name.split("::").filter(|_| !path.starts_with("crate")));
        for part in path.split("::").filter(|&part| part != "self") {
            if part == "super" { _ = parts.pop() } else { parts.push(part) }
        }
        parts.join("::")
    };
    paths.map(full).collect()
}

/// The modules that each module imports from. A name that a folder exports counts for the file that has it.
fn imports() -> Imports {
    let mut modules = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate", &mut modules);
    modules.retain(|name, _| name != "crate::lib" && !name.starts_with("crate::bin"));
    let mut exports = BTreeMap::new();
    for (name, code) in &modules {
        for path in paths(name, code) {
            let inside = path.strip_prefix(&format!("{name}::"));
            if let Some((_, item)) = inside.and_then(|inside| inside.rsplit_once("::")) {
                exports.insert(format!("{name}::{item}"), path.clone());
            }
        }
    }
    let target = |mut path: String| {
        while let Some(deeper) = exports.get(&path) {
            path = deeper.clone();
        }
        while !modules.contains_key(&path) {
            path.truncate(path.rfind("::")?);
        }
        Some(path)
    };
    let of = |(name, code): (&String, &String)| {
        let targets = paths(name, code).into_iter().filter_map(target);
        (name.clone(), targets.filter(|target| target != name).collect())
    };
    modules.iter().map(of).collect()
}

#[test]
fn imports_point_down_the_layers() {
    let layer = |module: &str| {
        let folder = module.split("::").nth(1).unwrap();
        LAYERS
            .split(' ')
            .position(|layer| layer == folder)
            .unwrap_or_else(|| panic!("{folder} has no layer"))
    };
    let imports = imports();
    assert!(imports["crate::pipeline::run::driver"].contains("crate::stream::flow"));
    assert!(imports["crate::combinators::count"].contains("crate::pipeline::run::mark"));
    let all = imports.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
    assert_eq!(Vec::from_iter(all.filter(|(from, to)| layer(to) < layer(from))), []);
}

#[test]
fn the_core_has_no_circle_of_imports() {
    let mut left = imports();
    let core = ["crate::pipeline", "crate::combinators", "crate::data"];
    left.retain(|name, _| core.iter().any(|folder| name.starts_with(folder)));
    // What remains imports something that remains, and is imported by something that remains.
    loop {
        let before = left.clone();
        left.retain(|name, targets| {
            targets.retain(|target| before.contains_key(target));
            !targets.is_empty() && before.values().any(|targets| targets.contains(name))
        });
        if left == before {
            break;
        }
    }
    assert_eq!(left, Imports::new());
}
