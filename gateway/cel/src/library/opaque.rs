//! Rust values carried through an expression.

use std::{any::Any, fmt::Debug};

use cel::{
    ExecutionError,
    common::{
        types::Type,
        value::{CowVal, StaticVal, Val},
    },
};

use super::{Builder, CallResult, argument, bool_result, int_result};
use crate::shape::Shape::{Bool, Number};

/// A value that only its own library can look inside.
pub(crate) trait Content: Debug + Clone + PartialEq + Send + Sync + 'static {
    const TYPE: &'static Type;

    fn at<'a>(args: &'a [CowVal<'_, '_>], index: usize) -> Result<&'a Self, ExecutionError> {
        Ok(&argument::<Opaque<Self>>(args, index)?.0)
    }

    fn into_result<'b, 'v>(self) -> CallResult<'b, 'v> {
        Ok(CowVal::owned(Opaque(self)))
    }
}

#[derive(Debug, Clone)]
pub struct Opaque<T>(pub(super) T);

impl<T: Content> StaticVal for Opaque<T> {}

impl<T: Content> Val for Opaque<T> {
    fn get_type(&self) -> &Type {
        T::TYPE
    }

    fn cel_type() -> &'static Type {
        T::TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other
            .downcast_ref::<Self>()
            .is_some_and(|other| self.0 == other.0)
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
}

/// Adds methods that take only their receiver, each written as `name: result's shape => body`.
/// This is a macro because the evaluator takes plain functions, which can't capture a body.
macro_rules! methods {
    ($library:ident, $value:ident: $type:ty, $($name:literal: $shape:expr => $body:expr,)+) => {
        $($library.method($name, &[<$type>::TYPE], $shape, |args| {
            let $value = <$type>::at(&args, 0)?;
            $body
        });)+
    };
}
pub(super) use methods;

/// Adds the comparison methods that quantities and versions share.
pub(super) fn register_order<T: Content + Ord>(library: &mut Builder) {
    let pair = &[T::TYPE, T::TYPE];
    library.method("isLessThan", pair, Bool, |args| {
        bool_result(T::at(&args, 0)? < T::at(&args, 1)?)
    });
    library.method("isGreaterThan", pair, Bool, |args| {
        bool_result(T::at(&args, 0)? > T::at(&args, 1)?)
    });
    library.method("compareTo", pair, Number, |args| {
        int_result(T::at(&args, 0)?.cmp(T::at(&args, 1)?) as i8)
    });
}
