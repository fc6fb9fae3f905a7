//! Imports in `gateway/src` point one way.

use std::fs;
use std::path::{Path, PathBuf};

use admission_gateway_tests::{read, repository};

/// The crates below `gateway`, and small modules that import nothing above themselves. Anything may use these.
const LEAVES: [&str; 7] = [
    "background",
    "files",
    "heap",
    "lifecycle",
    "record",
    "text",
    "throttle",
];

/// What each top-level module may use beside itself and the leaves.
fn allowed(module: &str) -> &'static [&'static str] {
    match module {
        "load" => &["engine"],
        "cluster" => &["engine", "observe::counters", "observe::status"],
        "tools" => &["engine", "load", "cluster", "observe::status"],
        "serve" => &["engine", "load", "cluster", "observe", "tools::hazards"],
        "cli" | "fuzzing" => &["engine", "load", "cluster", "observe", "tools", "serve"],
        _ => &[],
    }
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let entries = entries.filter(|path| path.file_stem().unwrap() != "tests");
    let all = entries.flat_map(|path| {
        if path.is_dir() {
            sources(&path)
        } else {
            vec![path]
        }
    });
    all.filter(|path| path.extension().is_some_and(|e| e == "rs"))
        .collect()
}

#[test]
fn no_module_imports_one_above_it() {
    let root = repository().join("gateway/src");
    let (mut seen, mut wrong) = (0, Vec::new());
    for file in sources(&root) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let groups = code.split("crate::").skip(1);
        let paths = groups.flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => group
                .split('}')
                .next()
                .unwrap()
                .split(',')
                .map(str::trim)
                .collect(),
            None => vec![rest.lines().next().unwrap()],
        });
        for path in paths.filter(|path| !path.is_empty()) {
            let mut permitted = allowed(module).iter().chain(&LEAVES).chain([&module]);
            if !permitted.any(|start| path.starts_with(start)) {
                wrong.push(format!("{} uses {path}", file.display()));
            }
            seen += 1;
        }
    }
    assert!(seen > 100 && wrong.is_empty(), "{wrong:#?}");
}

/// With these dependencies, an observer that names a review or a verdict does not compile.
#[test]
fn observers_depend_on_nothing_that_holds_a_secrets_text() {
    let manifest = read("gateway/observe/Cargo.toml");
    let own = manifest
        .lines()
        .filter_map(|line| line.strip_prefix("admission-gateway")?.split('.').next());
    assert_eq!(Vec::from_iter(own), ["-config", "-record"]);
    // The record's crate must not hand on what holds an object or a backend's own words.
    let exports = read("gateway/record/src/lib.rs");
    let passed_on = exports
        .lines()
        .filter(|line| line.contains("use admission_gateway_"));
    assert_eq!(
        Vec::from_iter(passed_on),
        ["pub use admission_gateway_backends::{Cause, Labels};"]
    );
}
