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

/// The modules that each module names in a `use`.
fn imports() -> Imports {
    let mut modules = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate", &mut modules);
    modules.retain(|name, _| name != "crate::lib" && !name.starts_with("crate::bin"));
    let of = |(name, code): (&String, &String)| {
        let starts = ["\nuse ", "\npub use ", "\npub(crate) use "];
        let trees = starts
            .iter()
            .flat_map(|start| code.split(start).skip(1))
            .map(|rest| rest.split(';').next().unwrap());
        let paths = trees.flat_map(|tree| {
            let (start, names) = tree.split_once('{').unwrap_or(("", tree));
            names
                .trim_end_matches([',', '\n', '}'])
                .split(',')
                .map(move |name| format!("{start}{}", name.trim()))
        });
        let targets = paths.filter_map(|path| {
            let mut parts = if path.starts_with("crate") {
                Vec::new()
            } else {
                Vec::from_iter(name.split("::"))
            };
            path.split("::").filter(|&part| part != "self").for_each(|part| {
                if part == "super" {
                    parts.pop();
                } else {
                    parts.push(part)
                }
            });
            (1..=parts.len())
                .rev()
                .map(|len| parts[..len].join("::"))
                .find(|path| modules.contains_key(path))
        });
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
