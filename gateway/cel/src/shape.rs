//! What is known of a value's type at load.

use cel::common::types::{Kind, Type};

/// A coarse type. It is enough to catch common slips, and `Unknown` is always a safe answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Shape {
    Unknown,
    Bool,
    Number,
    Text,
    List,
    Map,
    /// A part of `request`.
    Record(&'static [(&'static str, Shape)]),
    /// A library's own type, by name.
    Opaque(&'static str),
}

use Shape::{Bool, List, Map, Record, Text, Unknown};

const KIND: Shape = Record(&[("group", Text), ("version", Text), ("kind", Text)]);
const RESOURCE: Shape = Record(&[("group", Text), ("version", Text), ("resource", Text)]);
const USER: Shape = Record(&[
    ("username", Text),
    ("uid", Text),
    ("groups", List),
    ("extra", Map),
]);

/// The `request` variable, as the API server declares it.
pub const REQUEST: Shape = Record(&[
    ("kind", KIND),
    ("resource", RESOURCE),
    ("subResource", Text),
    ("requestKind", KIND),
    ("requestResource", RESOURCE),
    ("requestSubResource", Text),
    ("name", Text),
    ("namespace", Text),
    ("operation", Text),
    ("userInfo", USER),
    ("dryRun", Bool),
    ("options", Unknown),
]);

impl Shape {
    pub(super) fn of(declared: &'static Type) -> Self {
        match declared.kind() {
            Kind::Boolean => Bool,
            Kind::Int | Kind::UInt | Kind::Double => Self::Number,
            Kind::String => Text,
            Kind::List => List,
            Kind::Map => Map,
            Kind::Opaque => Self::Opaque(declared.name()),
            _ => Unknown,
        }
    }

    /// Whether one value could have both shapes.
    pub(super) fn fits(self, other: Self) -> bool {
        self == Unknown || other == Unknown || self == other
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Unknown => "dyn",
            Bool => "bool",
            Self::Number => "number",
            Text => "string",
            List => "list",
            Map => "map",
            Record(_) => "object",
            Self::Opaque(name) => name,
        }
    }
}
