//! Values that are written as text with a unit.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Gives a type with `FromStr` and `Display` the serde and schema forms of that text.
macro_rules! written_as_text {
    ($type:ty, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                // Parsing inside the visitor lets the deserializer add the error's position.
                struct Text;
                impl serde::de::Visitor<'_> for Text {
                    type Value = $type;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("text")
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$type, E> {
                        text.parse().map_err(E::custom)
                    }

                    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<$type, E> {
                        self.visit_str(&number.to_string())
                    }
                }
                source.deserialize_any(Text)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use written_as_text;

/// A length of time as Go writes it: `250ms`, `1.5s`, `1m30s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// Ten years. Adding more to a clock reading could overflow it.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

impl Span {
    /// A duration in whole seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "0" {
            return Ok(Self(Duration::ZERO));
        }
        if text.parse::<f64>().is_ok() {
            return Err(format!("{text} needs a unit: {text}s or {text}ms?"));
        }
        // jiff would read `1:30` as a clock time.
        let parsed = text.parse::<jiff::SignedDuration>().ok();
        parsed
            .filter(|_| !text.contains(':'))
            .and_then(|signed| Duration::try_from(signed).ok())
            .filter(|duration| *duration <= LONGEST)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 2s, 1m30s or 24h"))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.as_secs(), self.0.subsec_nanos()) {
            (seconds @ 1.., 0) if seconds % 3600 == 0 => write!(f, "{}h", seconds / 3600),
            (seconds @ 1.., 0) if seconds % 60 == 0 => write!(f, "{}m", seconds / 60),
            (seconds, 0) => write!(f, "{seconds}s"),
            _ => write!(f, "{:?}", self.0),
        }
    }
}

written_as_text!(Span, {
    "description": "A duration such as 500ms, 2s or 1m30s.",
    "type": ["string", "integer"],
    "maximum": 0,
});

/// A number of bytes, plain or with a Kubernetes suffix: `32Mi`, `1G`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub usize);

const SUFFIXES: [(&str, usize); 8] = [
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
    ("", 1),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
    ("k", 1_000),
    ("K", 1_000),
];

impl ByteSize {
    /// A size in whole MiB.
    pub const fn mebibytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl FromStr for ByteSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let suffix = text[number.len()..].trim_end_matches('B');
        let unit = SUFFIXES.iter().find(|(known, _)| *known == suffix);
        match (number.trim().parse::<f64>(), unit) {
            (Ok(count), Some((_, unit))) if count >= 0.0 => {
                Ok(Self((count * *unit as f64) as usize))
            }
            _ => Err(format!("{text:?} is not a size such as 512Ki, 32Mi or 1Gi")),
        }
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (suffix, unit) = SUFFIXES
            .into_iter()
            .find(|(_, unit)| self.0 >= *unit && self.0.is_multiple_of(*unit))
            .unwrap_or(("", 1));
        write!(f, "{}{suffix}", self.0 / unit)
    }
}

written_as_text!(ByteSize, {
    "description": "A number of bytes, such as 65536, 512Ki or 32Mi.",
    "type": ["string", "integer"],
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_are_read_and_written_back() {
        for (text, millis) in [
            ("0", 0),
            ("250ms", 250),
            ("1.5s", 1500),
            ("1m30s", 90_000),
            ("1h0m0s", 3_600_000),
            ("2000us", 2),
            ("2000µs", 2),
        ] {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.0, Duration::from_millis(millis), "{text}");
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    }

    #[test]
    fn doubtful_durations_are_refused() {
        for text in ["5", "1.5", "-1s", "1:30:00", "soon", "", "999999999h"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_kubernetes_suffixes() {
        for (text, bytes) in [
            ("10", 10),
            ("1.5Ki", 1536),
            ("32 MiB", 32 << 20),
            ("2MB", 2_000_000),
        ] {
            let size: ByteSize = text.parse().unwrap();
            assert_eq!(size.0, bytes, "{text}");
            assert_eq!(size.to_string().parse(), Ok(size));
        }
        assert!("32m".parse::<ByteSize>().is_err());
    }
}
