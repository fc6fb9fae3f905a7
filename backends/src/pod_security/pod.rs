//! The parts of a Pod that the checks read, and the phrases in which they name them.

use std::collections::BTreeSet;

use serde_json::Value;

pub(super) struct Pod<'a> {
    pub(super) annotations: &'a Value,
    pub(super) spec: &'a Value,
    /// The minor version of Kubernetes by whose standard it is judged.
    pub(super) release: u32,
}

/// The containers or volumes at fault, and the values that put them there.
#[derive(Default)]
pub(super) struct Offenders<'a> {
    pub(super) names: Vec<&'a str>,
    pub(super) values: BTreeSet<String>,
}

impl<'a> Pod<'a> {
    pub(super) fn new(object: &'a Value, release: u32) -> Self {
        Self {
            annotations: &object["metadata"]["annotations"],
            spec: &object["spec"],
            release,
        }
    }

    pub(super) fn context(&self) -> &'a Value {
        &self.spec["securityContext"]
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let lists = ["initContainers", "containers", "ephemeralContainers"];
        lists.map(|key| &self.spec[key]).into_iter().flat_map(items)
    }

    /// As in `containers "a", "b"`, for those whose security context `is_bad`.
    pub(super) fn containers_where(&self, is_bad: impl Fn(&Value) -> bool) -> Option<String> {
        let bad = self
            .containers()
            .filter(|one| is_bad(&one["securityContext"]));
        let names = Vec::from_iter(bad.map(|one| text(&one["name"])));
        (!names.is_empty()).then(|| named("container", names))
    }

    /// The same, with the Pod's own security context too: `pod and container "a"`.
    pub(super) fn setters(&self, is_bad: impl Fn(&Value) -> bool) -> Option<String> {
        let pod = is_bad(self.context()).then(|| "pod".into());
        joined([pod, self.containers_where(is_bad)], " and ")
    }

    /// The Pod's security context, and then its containers'.
    pub(super) fn contexts(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let of_containers = self.containers().map(|one| &one["securityContext"]);
        [self.context()].into_iter().chain(of_containers)
    }

    pub(super) fn is_exempt_as_windows(&self) -> bool {
        self.release >= 25 && self.spec["os"]["name"] == "windows"
    }

    pub(super) fn is_exempt_by_user_namespace(&self) -> bool {
        self.release >= 35 && self.spec["hostUsers"] == false
    }
}

impl<'a> Offenders<'a> {
    /// Those of `all` in which `bad_values` finds any.
    pub(super) fn among<V: IntoIterator<Item: ToString>>(
        all: impl Iterator<Item = &'a Value>,
        bad_values: impl Fn(&'a Value) -> V,
    ) -> Option<Self> {
        let mut found = Self::default();
        for one in all {
            let mut values = bad_values(one).into_iter().peekable();
            found
                .names
                .extend(values.peek().map(|_| text(&one["name"])));
            found.values.extend(values.map(|value| value.to_string()));
        }
        (!found.names.is_empty()).then_some(found)
    }

    /// As in `containers "a", "b" use hostPort`, for the values to follow.
    pub(super) fn using(&self, noun: &str, what: &str) -> String {
        let verb = if self.names.len() == 1 { "uses" } else { "use" };
        let (who, what) = (named(noun, &self.names), plural(what, self.values.len()));
        format!("{who} {verb} {what}")
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn plural(noun: &str, count: usize) -> String {
    format!("{noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn quoted(names: impl IntoIterator<Item: std::fmt::Display>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("\"{name}\""))).join(", ")
}

/// As in `volume "logs"`.
pub(super) fn named(
    noun: &str,
    names: impl IntoIterator<Item: std::fmt::Display, IntoIter: ExactSizeIterator>,
) -> String {
    let names = names.into_iter();
    format!("{} {}", plural(noun, names.len()), quoted(names))
}

/// The parts that are there, unless none is.
pub(super) fn joined(
    parts: impl IntoIterator<Item = Option<String>>,
    separator: &str,
) -> Option<String> {
    let parts = Vec::from_iter(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| parts.join(separator))
}
