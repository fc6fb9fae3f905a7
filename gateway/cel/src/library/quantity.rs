//! The functions on resource quantities.

use cel::{
    ExecutionError,
    common::{
        types::{CelDouble, INT_TYPE, Kind, STRING_TYPE, Type},
        value::CowVal,
    },
};

use super::{
    Builder, bool_result, failure, int_result, integer,
    opaque::{Content, register_order},
    text,
};
use crate::quantity::Quantity;
use crate::shape::Shape::{self, Bool, Number};

impl Content for Quantity {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.Quantity");
}

pub(super) fn register(library: &mut Builder) {
    let (quantity, shape) = (Quantity::TYPE, Shape::of(Quantity::TYPE));
    library.function("quantity", &[&STRING_TYPE], shape, |args| {
        let parsed = Quantity::parse(text(&args, 0)?);
        parsed
            .ok_or_else(|| failure("not a quantity"))?
            .into_result()
    });
    library.function("isQuantity", &[&STRING_TYPE], Bool, |args| {
        bool_result(Quantity::parse(text(&args, 0)?).is_some())
    });
    library.function("sign", &[quantity], Number, |args| {
        int_result(Quantity::at(&args, 0)?.sign())
    });
    library.method("isInteger", &[quantity], Bool, |args| {
        bool_result(Quantity::at(&args, 0)?.as_integer().is_some())
    });
    library.method("asInteger", &[quantity], Number, |args| {
        let whole = Quantity::at(&args, 0)?.as_integer();
        int_result(whole.ok_or_else(|| failure("the quantity is not an integer"))?)
    });
    library.method("asApproximateFloat", &[quantity], Number, |args| {
        Ok(CowVal::owned(CelDouble::from(
            Quantity::at(&args, 0)?.as_float(),
        )))
    });
    for other in [quantity, &INT_TYPE] {
        library.method("add", &[quantity, other], shape, |args| {
            Quantity::at(&args, 0)?.plus(&operand(&args)?).into_result()
        });
        library.method("sub", &[quantity, other], shape, |args| {
            Quantity::at(&args, 0)?.minus(operand(&args)?).into_result()
        });
    }
    register_order::<Quantity>(library);
}

fn operand(args: &[CowVal<'_, '_>]) -> Result<Quantity, ExecutionError> {
    match integer(args, 1) {
        Ok(whole) => Ok(Quantity::from_integer(whole)),
        Err(_) => Quantity::at(args, 1).cloned(),
    }
}
