//! JSON as CEL values that are cheap to clone.

use std::{any::Any, collections::HashMap, sync::Arc};

use cel::{
    ExecutionError,
    common::{
        traits::{Adder, Comparer, Container, Indexer, Iterable, Sizer, Zeroer},
        types::{
            CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, DYN_TYPE,
            MAP_TYPE, Type,
        },
        value::{Builtin, BuiltinRef, CowVal, StaticVal, Val},
    },
};
use serde_json::Value;

use super::lazy::Lazy;
use super::meter::checkpoint;

/// Copying a string up to this long costs about as much as sharing it.
const SHORT_STRING: usize = 256;

/// A list, map or string behind a reference count. The evaluator clones every loop item and every
/// optional's content, so without this `object.?spec` would copy the whole object.
#[derive(Debug, Clone)]
pub(super) enum Shared {
    Read(Arc<dyn Val>),
    Lazy(Arc<Lazy>),
    /// A map that is only the operand of `.field`. The evaluator first asks which of its own types an
    /// operand is, and to tell it that, all the members would have to become values.
    Operand(Arc<Lazy>),
}

impl Shared {
    pub(super) fn as_operand(value: &dyn Val) -> Option<Self> {
        match value.as_any()?.downcast_ref()? {
            Self::Lazy(lazy) if lazy.is_map() => Some(Self::Operand(lazy.clone())),
            _ => None,
        }
    }

    /// A list can hold the same large part many times over, so even one comparison must be stoppable.
    fn content(&self) -> &(dyn Val + 'static) {
        checkpoint();
        match self {
            Self::Read(value) => &**value,
            Self::Lazy(lazy) | Self::Operand(lazy) => lazy.value(),
        }
    }
}

/// Whole numbers become `int`, as in Kubernetes; the evaluator's own conversion makes them `uint`.
pub(super) fn from_json(json: &Value) -> Box<dyn Val> {
    checkpoint();
    match json {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => from_text(text.clone()),
        Value::Array(items) => {
            let mut list = Vec::with_capacity(items.len());
            for item in items {
                list.push(from_json(item));
            }
            share(CelList::from(list))
        }
        Value::Object(fields) => {
            let mut map = HashMap::with_capacity(fields.len());
            for (key, value) in fields {
                map.insert(CelMapKey::from(key.clone()), from_json(value));
            }
            share(CelMap::from(map))
        }
    }
}

pub(super) fn from_text(text: String) -> Box<dyn Val> {
    match text.len() {
        ..=SHORT_STRING => Box::new(CelString::from(text)),
        _ => share(CelString::from(text)),
    }
}

fn share(value: impl Val + 'static) -> Box<dyn Val> {
    Box::new(Shared::Read(Arc::new(value)))
}

impl StaticVal for Shared {}

impl Val for Shared {
    fn get_type(&self) -> &Type {
        match self {
            Self::Lazy(lazy) | Self::Operand(lazy) if lazy.is_map() => &MAP_TYPE,
            _ => self.content().get_type(),
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
    where
        Self: 'v,
    {
        self.content().as_adder()
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        self.content().as_comparer()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.content().as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        match self {
            Self::Lazy(_) | Self::Operand(_) => Some(self),
            Self::Read(_) => self.content().as_indexer(),
        }
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.content().as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.content().as_sizer()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.content().as_zeroer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.content().equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        match self {
            Self::Operand(_) => BuiltinRef::Other,
            _ => self.content().as_builtin(),
        }
    }

    fn into_builtin<'v>(self: Box<Self>) -> Option<Builtin<'v>>
    where
        Self: 'v,
    {
        self.content().clone_as_boxed().into_builtin()
    }
}

impl Indexer for Shared {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        if let (Self::Lazy(lazy) | Self::Operand(lazy), Some(name)) =
            (self, index.downcast_ref::<CelString>())
            && let Some(field) = lazy.field(name.inner())
        {
            checkpoint();
            let missing = || ExecutionError::NoSuchKey(Arc::new(name.inner().to_owned()));
            return field
                .map(|value| CowVal::Borrowed(value as &dyn Val))
                .ok_or_else(missing);
        }
        let indexer = self.content().as_indexer();
        indexer
            .ok_or(ExecutionError::MissingArgumentOrTarget)?
            .get(index)
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(index).map(CowVal::into_owned)
    }
}
