//! Reads files of test cases. It refuses whatever would let a case pass without testing anything.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use admission_gateway_backends::{Denial, Labels, Verdict};
use admission_gateway_config::yaml::{self, Node};
use admission_gateway_config::{Config, Fault, Operation, Problem, Problems, did_you_mean};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::expectations::{Expect, ExpectedVerdict};
use crate::files::read_file;
use crate::tools::manifests::documents::{Origin, files_below, is_cases_file, unless_problems};
use crate::tools::review::offline::{Stubs, parse_time};

pub(crate) struct Case {
    pub(crate) name: String,
    pub(super) origin: Origin,
    /// Where the files that it names are.
    pub(super) directory: PathBuf,
    pub(super) object: Option<Node>,
    pub(super) old_object: Option<Node>,
    pub(super) operation: Option<Operation>,
    pub(super) user: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) labels: Option<Labels>,
    pub(super) now: Option<Timestamp>,
    pub(super) stubs: Stubs,
    pub(super) expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    cases: Vec<Written>,
}

/// A case as it is written. Fields that hold any YAML are taken from its node instead.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    name: String,
    object: Option<IgnoredAny>,
    old_object: Option<IgnoredAny>,
    operation: Option<Operation>,
    user: Option<String>,
    #[serde(default)]
    groups: Vec<String>,
    namespace_labels: Option<Labels>,
    now: Option<String>,
    #[serde(default)]
    stubs: BTreeMap<String, Stub>,
    expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stub {
    allowed: bool,
    message: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    patch: Option<Vec<IgnoredAny>>,
}

/// The cases in these files, and in the `*.test.yaml` files below these directories.
pub(crate) fn read(paths: &[PathBuf], config: &Config) -> Result<Vec<Case>, Problems> {
    let (mut cases, mut problems) = (Vec::new(), Vec::new());
    for path in paths {
        let mut files = vec![path.clone()];
        if path.is_dir() {
            files = files_below(path)?;
            files.retain(|file| is_cases_file(file));
        }
        if files.is_empty() {
            let name = path.to_string_lossy();
            problems.extend(Problems::of_file(&name, None, "it has no *.test.yaml files").0);
        }
        for file in files {
            match read_cases(file.strip_prefix("./").unwrap_or(&file), config) {
                Ok(found) => cases.extend(found),
                Err(found) => problems.extend(found.0),
            }
        }
    }
    unless_problems(problems, cases)
}

fn read_cases(path: &Path, config: &Config) -> Result<Vec<Case>, Problems> {
    let file = path.to_string_lossy();
    let bytes = read_file(path).map_err(|error| Problems::of_file(&file, None, error))?;
    let (mut cases, mut problems, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    for document in yaml::documents(&file, &bytes)? {
        let written = match document.decode::<File>(&file) {
            (Some(written), found) if found.is_empty() => written.cases,
            (_, found) => return Err(Problems(found)),
        };
        let nodes = document.get("cases").map_or(&[][..], Node::items);
        for (index, (written, node)) in written.into_iter().zip(nodes).enumerate() {
            let mut faults = Vec::new();
            if written.name.trim().is_empty() || !names.insert(written.name.clone()) {
                faults.push(Fault::new("name", "each case needs a name of its own"));
            }
            cases.push(case(written, node, path, config, &mut faults));
            problems.extend(faults.into_iter().map(|Fault { place, message }| Problem {
                file: file.to_string(),
                position: Some(node.locate(&place)),
                place: format!("cases[{index}].{place}"),
                message,
            }));
        }
    }
    if cases.is_empty() {
        return Err(Problems::of_file(&file, None, "it has no cases"));
    }
    unless_problems(problems, cases)
}

fn case(
    written: Written,
    node: &Node,
    path: &Path,
    config: &Config,
    faults: &mut Vec<Fault>,
) -> Case {
    check_expectations(&written.expect, node, config, faults);
    let now = written.now.as_deref().map(parse_time).transpose();
    faults.extend(now.clone().err().map(|cause| Fault::new("now", cause)));
    // A shadow changes no verdict, so no case needs it to be running.
    let shadows = config.backends.iter().filter(|b| b.shadow_of.is_some());
    let mut stubs = Stubs::from_iter(shadows.map(|b| (b.name[..].into(), Arc::default())));
    for (name, stub) in written.stubs {
        let stub_node = node.get("stubs").and_then(|all| all.get(&name));
        let patch = stub_node.and_then(|stub| stub.get("patch"));
        match verdict(&name, stub, patch, config) {
            Ok(verdict) => _ = stubs.insert(name.into(), Arc::new(verdict)),
            Err(cause) => faults.push(Fault::new(format!("stubs.{name}"), cause)),
        }
    }
    Case {
        name: written.name,
        origin: Origin::of(&path.to_string_lossy(), node),
        directory: path.parent().unwrap_or(path).to_owned(),
        object: written.object.and(node.get("object").cloned()),
        old_object: written.old_object.and(node.get("oldObject").cloned()),
        operation: written.operation,
        user: written.user,
        groups: written.groups,
        labels: written.namespace_labels,
        now: now.unwrap_or_default(),
        stubs,
        expect: written.expect,
    }
}

fn verdict(
    name: &str,
    stub: Stub,
    patch: Option<&Node>,
    config: &Config,
) -> Result<Verdict, String> {
    let names = config.backends.iter().map(|backend| &*backend.name);
    check_name("backend", name, names.collect())?;
    let is_mutator = config.backends.iter().any(|b| b.name == name && b.mutating);
    if stub.patch.is_some() && !(is_mutator && stub.allowed) {
        return Err("only a mutating backend that allows the request can patch it".into());
    }
    if stub.message.is_some() && stub.allowed {
        return Err("only a denial has a `message`; write `warnings`, or `allowed: false`".into());
    }
    let patch = stub.patch.and(patch).map(|node| node.to_json().to_string());
    Ok(Verdict {
        denial: (!stub.allowed).then(|| Denial {
            code: 403,
            message: stub.message.unwrap_or_default(),
            ..Denial::default()
        }),
        warnings: stub.warnings,
        patch: patch.unwrap_or_default().into(),
        ..Verdict::default()
    })
}

fn check_expectations(expect: &Expect, case: &Node, config: &Config, faults: &mut Vec<Fault>) {
    let mut refuse = |key: &str, cause: &str| {
        faults.push(Fault::new(format!("expect.{key}"), cause));
    };
    for key in Expect::OPTIONAL {
        let node = case.get("expect").and_then(|expect| expect.get(key));
        if node.is_some_and(Node::is_null) {
            let cause = "it is empty, so it would check nothing; fill or remove it";
            refuse(key, cause);
        }
    }
    let backends: Vec<_> = config.backends.iter().map(|b| &*b.name).collect();
    let routes: Vec<_> = config.routes.iter().map(|route| &*route.name).collect();
    let exceptions: Vec<_> = config.exceptions.iter().map(|e| &*e.name).collect();
    for (key, what, written, known) in [
        ("by", "backend", &expect.by, &backends),
        ("wouldDeny", "backend", &expect.would_deny, &backends),
        ("exceptions", "exception", &expect.exceptions, &exceptions),
        ("routes", "route", &expect.routes, &routes),
    ] {
        for (index, name) in written.iter().flatten().enumerate() {
            if let Err(cause) = check_name(what, name, known.clone()) {
                refuse(&format!("{key}[{index}]"), &cause);
            }
        }
    }
    if expect.verdict == ExpectedVerdict::Allowed {
        if expect.by.as_ref().is_some_and(|by| !by.is_empty()) {
            refuse("by", "nobody denies an allowed request; see `wouldDeny`");
        }
        if expect.message.is_some() {
            refuse("message", "only a denial has a message; see `warnings`");
        }
    }
}

fn check_name(what: &str, name: &str, known: Vec<&str>) -> Result<(), String> {
    if known.contains(&name) {
        return Ok(());
    }
    let hint = did_you_mean(name, known).map(|meant| format!("; did you mean `{meant}`?"));
    let hint = hint.unwrap_or_default();
    Err(format!("no {what} is named {name:?}{hint}"))
}
