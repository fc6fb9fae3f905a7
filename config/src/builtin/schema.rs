//! The fields of the built-in kinds, as a real API server publishes them.
//!
//! A type is written as a name such as `core.v1.Pod` or `string`, after a `[` for each list and a
//! `{` for each map that holds it.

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

/// The fields of each type, as `NAME:TYPE` with spaces between them.
static TYPES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("types.txt").lines().chain(UNPUBLISHED.lines());
    let lines = lines.filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(' ')).collect()
});

/// The names and types of an object's fields. Anything else has none.
pub fn fields(of: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let all = TYPES.get(of).copied().unwrap_or_default();
    all.split(' ').filter_map(|field| field.split_once(':'))
}

impl Resource {
    /// The types of its objects, one for each version that is served by default.
    pub fn types(&self) -> impl Iterator<Item = &'static str> {
        let group = self
            .group
            .split('.')
            .next()
            .filter(|first| !first.is_empty());
        ["v1", "v2"].into_iter().filter_map(move |version| {
            let name = format!("{}.{version}.{}", group.unwrap_or("core"), self.kind);
            TYPES.get_key_value(&*name).map(|(name, _)| *name)
        })
    }
}
