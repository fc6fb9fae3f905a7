//! Macros with two variables, such as `labels.all(key, value, ...)`.
//!
//! The evaluator binds only one, so each becomes a loop over `[key, value]` pairs.

use std::{collections::HashMap, mem::take};

use cel::{
    IdedExpr,
    common::{
        ast::{
            ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, MapEntryExpr, MapExpr,
            operators as op,
        },
        types::{CelInt, CelList, CelMap, DYN_TYPE, LIST_TYPE},
        value::{CowVal, Val},
    },
    parser::Macro,
};

use super::{Builder, CallResult, argument, failure, hooks::only, items};
use crate::{
    budget::{BYTES_PER_UNIT, spend},
    meter::checkpoint,
    shape::Shape::{List, Map, Unknown},
    syntax::{ACCUMULATOR, bind, boolean, call, ident, integer, list, node},
};

/// Wraps the range of a loop whose result depends on the order.
pub(crate) const IN_ORDER: &str = "@inOrder";
pub(crate) const PAIRS: &str = "@pairs";
const MERGE: &str = "@merge";
const PAIR: &str = "@pair";

/// One use of a macro.
struct Loop {
    range: IdedExpr,
    key: String,
    value: String,
    filter: Option<IdedExpr>,
    body: IdedExpr,
}

type Expansion = fn(Loop) -> IdedExpr;

const MACROS: [(&str, &[usize], Expansion); 7] = [
    ("all", &[3], |each| each.quantify(op::LOGICAL_AND, true)),
    ("exists", &[3], |each| each.quantify(op::LOGICAL_OR, false)),
    ("existsOne", &[3], Loop::exists_one),
    ("exists_one", &[3], Loop::exists_one),
    ("transformList", &[3, 4], Loop::collect),
    ("transformMap", &[3, 4], Loop::transform_values),
    ("transformMapEntry", &[3, 4], |each| {
        call(MERGE, [each.collect()])
    }),
];

pub(super) fn register(library: &mut Builder) {
    library.function(PAIRS, &[&DYN_TYPE], List, pairs);
    library.function(IN_ORDER, &[&DYN_TYPE], Unknown, |args| {
        let Ok(map) = argument::<CelMap>(&args, 0) else {
            return only(args);
        };
        let keys = sorted(map).map(|(key, _)| key);
        Ok(CowVal::owned(CelList::from(Vec::from_iter(keys))))
    });
    library.function(MERGE, &[&LIST_TYPE], Map, merge);
    // Kubernetes lacks `cel.bind(name, value, body)`, but Kyverno's policies use it.
    let binding = Macro::receiver("bind", 3, |_, target, args| {
        let is_cel = |target: &IdedExpr| matches!(&target.expr, Expr::Ident(name) if name == "cel");
        Ok(match args.as_mut_slice() {
            [
                IdedExpr {
                    expr: Expr::Ident(name),
                    ..
                },
                value,
                body,
            ] if target.as_ref().is_some_and(is_cel) => Some(bind(name, take(value), take(body))),
            _ => None,
        })
    });
    library.extend(|env| env.add_macro(binding));
    for (name, counts, expand) in MACROS {
        for &count in counts {
            let definition = Macro::receiver(name, count, move |helper, target, args| {
                let place = args.first().map_or(0, |first| first.id);
                let misuse =
                    || helper.new_error(place, "the variables must be two different names");
                Loop::read(target.take(), take(args))
                    .map(expand)
                    .map(Some)
                    .ok_or_else(misuse)
            });
            library.extend(|env| env.add_macro(definition));
        }
    }
}

impl Loop {
    fn read(range: Option<IdedExpr>, mut args: Vec<IdedExpr>) -> Option<Self> {
        let body = args.pop()?;
        let mut args = args.into_iter();
        match (args.next()?.expr, args.next()?.expr) {
            (Expr::Ident(key), Expr::Ident(value)) if key != value => Some(Self {
                range: range?,
                key,
                value,
                filter: args.next(),
                body,
            }),
            _ => None,
        }
    }

    fn quantify(mut self, operator: &str, start: bool) -> IdedExpr {
        let mut undecided = ident(ACCUMULATOR);
        if !start {
            undecided = call(op::LOGICAL_NOT, [undecided]);
        }
        let body = take(&mut self.body);
        let step = call(operator, [ident(ACCUMULATOR), self.with_variables(body)]);
        self.fold(
            boolean(start),
            call(op::NOT_STRICTLY_FALSE, [undecided]),
            step,
        )
    }

    fn exists_one(mut self) -> IdedExpr {
        self.filter = Some(std::mem::replace(&mut self.body, boolean(true)));
        call(op::EQUALS, [call("size", [self.collect()]), integer(1)])
    }

    fn transform_values(mut self) -> IdedExpr {
        let entry = MapEntryExpr {
            key: ident(&self.key),
            value: take(&mut self.body),
            optional: false,
        };
        let entries = vec![IdedEntryExpr {
            id: 0,
            expr: EntryExpr::MapEntry(entry),
        }];
        self.body = node(Expr::Map(MapExpr { entries }));
        call(MERGE, [self.collect()])
    }

    fn collect(mut self) -> IdedExpr {
        let body = take(&mut self.body);
        let mut step = call(
            op::ADD,
            [ident(ACCUMULATOR), list(vec![self.with_variables(body)])],
        );
        if let Some(filter) = self.filter.take() {
            step = call(
                op::CONDITIONAL,
                [self.with_variables(filter), step, ident(ACCUMULATOR)],
            );
        }
        self.fold(list(Vec::new()), boolean(true), step)
    }

    fn with_variables(&self, body: IdedExpr) -> IdedExpr {
        let half = |index| call(op::INDEX, [ident(PAIR), integer(index)]);
        bind(&self.key, half(0), bind(&self.value, half(1), body))
    }

    fn fold(self, start: IdedExpr, proceed: IdedExpr, step: IdedExpr) -> IdedExpr {
        node(Expr::Comprehension(Box::new(ComprehensionExpr {
            iter_range: call(PAIRS, [self.range]),
            iter_var: PAIR.to_owned(),
            iter_var2: None,
            accu_var: ACCUMULATOR.to_owned(),
            accu_init: start,
            loop_cond: proceed,
            loop_step: step,
            result: ident(ACCUMULATOR),
        })))
    }
}

/// Exceptions and existing violations go by a denial's message, which must not change from one evaluation to the next.
fn sorted<'a, 'v>(
    map: &'a CelMap<'v>,
) -> impl Iterator<Item = (Box<dyn Val + 'v>, &'a (dyn Val + 'v))> {
    let mut entries = Vec::from_iter(map.inner());
    entries.sort_unstable_by(|one, other| {
        checkpoint();
        one.0.cmp(other.0)
    });
    entries.into_iter().map(|(key, value)| {
        checkpoint();
        (key.inner().clone_as_boxed(), &**value)
    })
}

fn pairs<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let pair = |key: Box<dyn Val + 'v>, value| {
        checkpoint();
        Box::new(CelList::from(vec![key, value])) as Box<dyn Val + 'v>
    };
    let pairs: Vec<_> = match argument::<CelMap>(&args, 0) {
        Ok(map) => sorted(map)
            .map(|(key, value)| pair(key, value.clone_as_boxed()))
            .collect(),
        Err(_) => (0..)
            .zip(items(&args, 0)?)
            .map(|(index, item)| pair(Box::new(CelInt::from(index)), item.clone()))
            .collect(),
    };
    spend(pairs.len() / BYTES_PER_UNIT)?;
    Ok(CowVal::owned(CelList::from(pairs)))
}

fn merge<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let mut merged = HashMap::new();
    for item in items(&args, 0)? {
        let map = item.downcast_ref::<CelMap>();
        for (key, value) in map
            .ok_or_else(|| failure("transformMapEntry() must yield maps"))?
            .inner()
        {
            if merged.insert(key.clone(), value.clone()).is_some() {
                return Err(failure("repeated map key"));
            }
        }
    }
    Ok(CowVal::owned(CelMap::from(merged)))
}
