//! The fields of the built-in kinds, as a real API server publishes and encodes them.
//!
//! A type is written as a name such as `core.v1.Pod` or `string`, after a `[` for each list and a
//! `{` for each map that holds it. In `types.txt` a field is `NAME:TYPE`, then `*` if its zero value
//! is sent, and then `=JSON` if something is sent in its absence.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Resource;

/// The type of what can be anything.
pub const ANY: &str = "?";
/// An object of a kind that is not built in. Only its metadata is known.
pub const CUSTOM: &str = "CustomResource";
/// The object of a CONNECT, for which Kubernetes publishes no schema.
pub const CONNECT: &str = "ConnectOptions";

const UNPUBLISHED: &str = "\
CustomResource apiVersion:string kind:string metadata:meta.v1.ObjectMeta
ConnectOptions apiVersion:string kind:string command:[string container:string path:string \
ports:[integer stderr:boolean stdin:boolean stdout:boolean tty:boolean
";

/// One field of an object.
#[derive(Debug)]
pub struct Field {
    /// Its key.
    pub name: &'static str,
    /// Its type.
    pub of: &'static str,
    /// Whether `false`, `0` or an empty text, list or map differs from leaving it out.
    pub keeps_zero: bool,
    /// What takes its place when it is left out, as JSON.
    pub default: Option<&'static str>,
}

static TYPES: LazyLock<HashMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let lines = include_str!("types.txt").lines().chain(UNPUBLISHED.lines());
    let lines = lines.filter(|line| !line.starts_with('#'));
    let types = lines.filter_map(|line| line.split_once(' '));
    (types.map(|(name, all)| (name, all.split(' ').filter_map(Field::parse).collect()))).collect()
});

impl Field {
    fn parse(written: &'static str) -> Option<Self> {
        let (name, rest) = written.split_once(':')?;
        let (of, default) = rest
            .split_once('=')
            .map_or((rest, None), |(of, json)| (of, Some(json)));
        Some(Self {
            name,
            of: of.trim_end_matches('*'),
            keeps_zero: of.ends_with('*'),
            default,
        })
    }
}

/// The fields of an object. Anything else has none.
pub fn fields(of: &str) -> &'static [Field] {
    TYPES.get(of).map_or(&[], |fields| fields)
}

/// The type of a built-in kind, in a version that is served by default.
pub fn of_kind(group: &str, version: &str, kind: &str) -> Option<&'static str> {
    let package = group.split('.').next().filter(|first| !first.is_empty());
    let name = format!("{}.{version}.{kind}", package.unwrap_or("core"));
    let (name, _) = TYPES.get_key_value(&*name)?;
    super::is_group(group).then_some(*name)
}

impl Resource {
    /// The types of its objects, one for each version that is served by default.
    pub fn types(&self) -> impl Iterator<Item = &'static str> {
        (["v1", "v2"].into_iter()).filter_map(|version| of_kind(self.group, version, self.kind))
    }
}
