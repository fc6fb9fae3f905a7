//! The types that kubectl gives to unquoted values and keys. Its parser follows YAML 1.1, loosely.

use serde_json::Value;

/// What an unquoted scalar means.
#[derive(Debug, Clone, Copy)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text,
}

impl Scalar {
    pub(super) fn of(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False"
            | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or(Self::Text),
        }
    }

    /// The boolean or number that kubectl sends, if it is one that JSON has.
    pub(super) fn to_json(self) -> Option<Value> {
        match self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Integer(number) => Some(number.into()),
            // Go writes a whole float without a fraction, so it arrives as an integer.
            Self::Float(number) if number.is_finite() => {
                let written = number.to_string();
                let signed = written.parse::<i64>().map(Value::from);
                let whole = signed.or_else(|_| written.parse::<u64>().map(Value::from));
                Some(whole.unwrap_or(number.into()))
            }
            _ => None,
        }
    }

    /// What kubectl makes of it as a key, if that is not its spelling.
    pub(super) fn to_key(self) -> Option<String> {
        match self {
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Float(number) => Some(float_key(number as f32)),
            Self::Null | Self::Text => None,
        }
    }
}

fn number(text: &str) -> Option<Scalar> {
    let is_digit = |c: char| c.is_ascii_digit();
    let takes_underscores = match text.chars().next()? {
        '0'..='9' | '+' | '-' => true,
        // After a leading dot, an underscore must stand between two digits.
        '.' => (text.match_indices('_'))
            .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit)),
        _ => false,
    };
    let plain = takes_underscores.then(|| text.replace('_', ""))?;
    let float = || plain.parse().ok().filter(|float: &f64| float.is_finite());
    integer(&plain).or_else(|| float().map(Scalar::Float))
}

fn integer(text: &str) -> Option<Scalar> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // kubectl takes a sign after `0b`, and after no other prefix.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let value = sign * i128::from_str_radix(digits, radix).ok()?;
    let large = u64::try_from(value).ok().filter(|_| unsigned == text);
    let small = i64::try_from(value).ok().map(Scalar::Integer);
    small.or(large.map(|large| Scalar::Float(large as f64)))
}

/// Go's shortest `%g`, which kubectl applies to the key as a 32-bit float.
fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None if number.is_nan() => ".nan".into(),
        None if number < 0.0 => "-.inf".into(),
        None => ".inf".into(),
    }
}
