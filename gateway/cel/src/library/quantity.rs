//! Resource quantities, such as `500m` and `1.5Gi`.

mod decimal;

use std::cmp::Ordering;

use cel::{
    ExecutionError,
    common::{
        types::{CelDouble, INT_TYPE, Kind, STRING_TYPE, Type},
        value::CowVal,
    },
};

use self::decimal::Decimal;
use super::{
    Builder, bool_result, failure, int_result, integer,
    opaque::{Content, register_order},
    text,
};
use crate::shape::Shape::{self, Bool, Number};

const NANO_PLACES: i32 = 9;

/// Kubernetes has no limit, but `1e2000000000` would take gigabytes to write out.
const MAX_EXPONENT: i32 = 1000;

#[derive(Debug, Clone)]
struct Quantity {
    nanos: Decimal,
    /// Kubernetes calls a quantity an integer by how it is stored, not by its value:
    /// `1000m` and `1.5Gi` are not. This is whether that storage has no fractional part.
    stored_whole: bool,
}

enum Multiplier {
    PowerOfTen(i32),
    PowerOf1024(u32),
}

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
        int_result(Quantity::at(&args, 0)?.nanos.sign())
    });
    library.method("isInteger", &[quantity], Bool, |args| {
        bool_result(Quantity::at(&args, 0)?.as_integer().is_some())
    });
    library.method("asInteger", &[quantity], Number, |args| {
        let whole = Quantity::at(&args, 0)?.as_integer();
        int_result(whole.ok_or_else(|| failure("the quantity is not an integer"))?)
    });
    library.method("asApproximateFloat", &[quantity], Number, |args| {
        let written = format!("{}e-{NANO_PLACES}", Quantity::at(&args, 0)?.nanos);
        Ok(CowVal::owned(CelDouble::from(
            written.parse().unwrap_or(f64::NAN),
        )))
    });
    for other in [quantity, &INT_TYPE] {
        library.method("add", &[quantity, other], shape, |args| {
            Quantity::at(&args, 0)?.plus(&operand(&args)?).into_result()
        });
        library.method("sub", &[quantity, other], shape, |args| {
            let mut other = operand(&args)?;
            other.nanos = -other.nanos;
            Quantity::at(&args, 0)?.plus(&other).into_result()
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

impl Quantity {
    fn from_integer(whole: i64) -> Self {
        let size = Decimal::from_digits(&whole.unsigned_abs().to_string()).shifted(NANO_PLACES);
        Self {
            nanos: if whole < 0 { -size } else { size },
            stored_whole: true,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let places = i32::try_from(fraction.len()).ok()?;
        let length = whole.trim_start_matches('0').len().max(1) + fraction.len();
        if text.is_empty() || length > MAX_EXPONENT as usize {
            return None;
        }
        let digits = Decimal::from_digits(&[whole, fraction].concat());
        let (size, stored_whole) = match Multiplier::parse(suffix)? {
            Multiplier::PowerOfTen(power) => (
                digits.shifted(power - places + NANO_PLACES),
                length <= 18 && power >= places,
            ),
            Multiplier::PowerOf1024(power) => {
                let exact = digits
                    .times(1024_u64.pow(power))
                    .shifted(NANO_PLACES - places);
                let cap = Self::from_integer(i64::MAX).nanos;
                let fits = places == 0 && length + 3 * power as usize <= 14;
                (std::cmp::min_by(exact, cap, Decimal::compare), fits)
            }
        };
        let nanos = if text.starts_with('-') { -size } else { size };
        Some(Self {
            nanos,
            stored_whole,
        })
    }

    fn as_integer(&self) -> Option<i64> {
        let whole = self
            .stored_whole
            .then(|| self.nanos.shifted(-NANO_PLACES))?;
        whole.to_string().parse().ok()
    }

    fn plus(&self, other: &Self) -> Self {
        let stored_whole = match (self.nanos.sign(), other.nanos.sign()) {
            (_, 0) => self.stored_whole,
            (0, _) => other.stored_whole,
            _ => self.stored_whole && other.stored_whole,
        };
        Self {
            nanos: self.nanos.plus(&other.nanos),
            stored_whole,
        }
    }
}

impl Multiplier {
    fn parse(suffix: &str) -> Option<Self> {
        let among = |names: &[&str]| names.iter().position(|name| *name == suffix);
        if let Some(index) = among(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            return Some(Self::PowerOf1024(index as u32 + 1));
        }
        if let Some(index) = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            return Some(Self::PowerOfTen(3 * index as i32 - NANO_PLACES));
        }
        let power = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        (-MAX_EXPONENT..=MAX_EXPONENT)
            .contains(&power)
            .then_some(Self::PowerOfTen(power))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.compare(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}
