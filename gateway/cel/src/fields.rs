//! Finds the fields that an expression reads and that no type has. `has()` hides such a slip for ever.

use std::collections::BTreeSet;

use admission_gateway_config::builtin::schema::{self, ANY, CUSTOM};
use admission_gateway_config::did_you_mean;
use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, operators as op};

use super::expression::Expression;
use super::library::{comprehensions, hooks, operators};
use super::syntax::string_literal;

/// Past so many lists and maps around a type, nothing is said of it. That bounds the size of [`Types`].
const MAX_NESTING: usize = 4;

/// Functions whose result is of the type of some operand. An optional counts as its content.
#[rustfmt::skip]
const PASS_ON: [&str; 21] = [
    hooks::CHECKPOINT, hooks::STEP, hooks::WEIGH, operators::TESTED, operators::SELECTED,
    operators::CONTENT, operators::PLUS, comprehensions::IN_ORDER, op::ADD, "dyn", "value", "of",
    "optional.of", "ofNonZeroValue", "none", "unwrapOpt", "@distinct", "reverse", "sort", "slice", "@sortByAssociatedKeys",
];

/// The types that a value may have, as the schema writes them. A literal has none, so that the
/// fallback in `orValue({})` hides nothing.
#[derive(Clone, Default)]
pub struct Types(BTreeSet<String>);

struct Walk<'a> {
    variables: Vec<(&'a str, Types)>,
    slips: Vec<String>,
}

impl Expression {
    /// The types of its value, and a sentence for each field that can't be there. A variable that
    /// is not listed may be anything. It needs a [big stack](crate::BIG_STACK).
    pub fn check_fields(&self, variables: &[(&str, Types)]) -> (Types, Vec<String>) {
        let read = variables.iter().filter(|(name, _)| self.reads(name));
        let mut walk = Walk {
            variables: read.cloned().collect(),
            slips: Vec::new(),
        };
        (walk.visit(&self.tree), walk.slips)
    }
}

impl<T: Into<String>> FromIterator<T> for Types {
    fn from_iter<I: IntoIterator<Item = T>>(all: I) -> Self {
        Self(all.into_iter().map(Into::into).collect())
    }
}

impl Types {
    fn any() -> Self {
        Self::from_iter([ANY])
    }

    fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// `container` is `[` or `{`.
    fn held_in(self, container: char) -> Self {
        let nested = |one: String| match one.matches(['[', '{']).count() < MAX_NESTING {
            true => format!("{container}{one}"),
            false => ANY.into(),
        };
        self.0.into_iter().map(nested).collect()
    }

    /// What `[...]` gives.
    fn content(&self) -> Self {
        let inner = self
            .0
            .iter()
            .map(|one| one.strip_prefix(['[', '{']).unwrap_or(ANY));
        inner.collect()
    }

    /// What a loop's variable holds: a list's items, or the keys of anything else.
    fn looped(&self) -> Self {
        let key = |one: &str| if one == ANY { ANY } else { "string" };
        self.0
            .iter()
            .map(|one| one.strip_prefix('[').unwrap_or(key(one)))
            .collect()
    }

    fn field(&self, name: &str) -> Self {
        let found = self.0.iter().filter_map(|one| {
            let known = schema::fields(one).iter().find(|field| field.name == name);
            let open = [ANY, CUSTOM].contains(&&**one).then_some(ANY);
            one.strip_prefix('{')
                .or(known.map(|field| field.of))
                .or(open)
        });
        found.collect()
    }

    fn describe_lack(&self, field: &str) -> String {
        let names = BTreeSet::from_iter(self.0.iter().map(|one| match one.starts_with('[') {
            true => "a list",
            false => one.rsplit('.').next().unwrap_or(one),
        }));
        let owners = match names.len() {
            ..=3 => Vec::from_iter(names).join(" or "),
            _ => "any kind that is sent here".into(),
        };
        let known = self
            .0
            .iter()
            .flat_map(|one| schema::fields(one))
            .map(|field| field.name);
        let hint = did_you_mean(field, known).map(|meant| format!("; did you mean `{meant}`?"));
        format!(
            "{field:?} is no field of {owners}, so it is never set{}",
            hint.unwrap_or_default()
        )
    }
}

impl<'a> Walk<'a> {
    fn visit(&mut self, expression: &'a IdedExpr) -> Types {
        match &expression.expr {
            Expr::Literal(_) => Types::default(),
            Expr::Ident(name) => {
                let found = self.variables.iter().rfind(|(known, _)| known == name);
                found.map_or_else(Types::any, |(_, types)| types.clone())
            }
            Expr::Select(select) => self.field(&select.operand, &select.field),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(fold) => self.comprehension(fold),
            Expr::List(list) => self.visit_all(&list.elements).held_in('['),
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some([&entry.key, &entry.value]),
                    EntryExpr::StructField(_) => None,
                });
                self.visit_all(entries.flatten());
                Types::from_iter(map.entries.first().map(|_| ANY))
            }
            Expr::Struct(_) | Expr::Unspecified => Types::any(),
        }
    }

    fn visit_all(&mut self, all: impl IntoIterator<Item = &'a IdedExpr>) -> Types {
        let all = all.into_iter();
        all.fold(Types::default(), |types, one| types.or(self.visit(one)))
    }

    fn field(&mut self, parent: &'a IdedExpr, name: &str) -> Types {
        let owners = self.visit(parent);
        self.select(&owners, name)
    }

    fn select(&mut self, owners: &Types, name: &str) -> Types {
        let found = owners.field(name);
        if found.0.is_empty() && !owners.0.is_empty() {
            let slip = owners.describe_lack(name);
            if !self.slips.contains(&slip) {
                self.slips.push(slip);
            }
        }
        found
    }

    fn comprehension(&mut self, fold: &'a ComprehensionExpr) -> Types {
        let (item, start) = (
            self.visit(&fold.iter_range).looped(),
            self.visit(&fold.accu_init),
        );
        let outer = self.variables.len();
        self.variables
            .extend([(&*fold.accu_var, start.clone()), (&*fold.iter_var, item)]);
        let end = start.or(self.visit(&fold.loop_step));
        self.variables.truncate(outer);
        self.variables.push((&fold.accu_var, end));
        let result = self.visit(&fold.result);
        self.variables.truncate(outer);
        result
    }

    fn call(&mut self, call: &'a CallExpr) -> Types {
        // The `optional` of `optional.of(x)` is no operand.
        let target = call.target.as_deref();
        let target =
            target.filter(|one| !matches!(&one.expr, Expr::Ident(name) if name == "optional"));
        let operands = Vec::from_iter(target.into_iter().chain(&call.args));
        match (&*call.func_name, &*operands) {
            (op::OPT_SELECT | op::INDEX | op::OPT_INDEX, &[parent, key]) => {
                match string_literal(key) {
                    Some(name) => self.field(parent, name),
                    None => {
                        self.visit(key);
                        self.visit(parent).content()
                    }
                }
            }
            (op::CONDITIONAL, &[test, yes, no]) => {
                self.visit(test);
                self.visit_all([yes, no])
            }
            (operators::MEMBER, &[key, container]) => {
                let owners = self.visit(container);
                match string_literal(key) {
                    Some(name) if !owners.0.iter().any(|one| one.starts_with('[')) => {
                        _ = self.select(&owners, name)
                    }
                    _ => _ = self.visit(key),
                }
                Types::default()
            }
            ("flatten", &[list]) => {
                let items = self.visit(list).content();
                items
                    .0
                    .iter()
                    .map(|one| one.strip_prefix('[').unwrap_or(one))
                    .collect::<Types>()
                    .held_in('[')
            }
            ("first" | "last", &[list]) => self.visit(list).content(),
            (comprehensions::PAIRS, &[range]) => {
                let range = self.visit(range);
                range.content().or(range.looped()).held_in('[').held_in('[')
            }
            (name, _) if PASS_ON.contains(&name) => self.visit_all(operands),
            _ => {
                self.visit_all(operands);
                Types::any()
            }
        }
    }
}
