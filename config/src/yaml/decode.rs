//! Turns a document into a typed value, finding every fault instead of only the first.
//!
//! serde gives up at the first error, so decoding is repeated with the faulty value left out.

use std::collections::HashSet;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::node::{Content, Entry, Node};
use super::scalar::Scalar;
use crate::{Position, Problem, did_you_mean};

/// Keeps the repeated decoding linear in the size of the file.
const MAX_ROUNDS: usize = 50;

type LeftOut = HashSet<*const Node>;

impl Node {
    /// Decodes what can be decoded. The value is whole only if there are no problems.
    pub fn decode<T: DeserializeOwned>(&self, file: &str) -> (Option<T>, Vec<Problem>) {
        let mut left_out = LeftOut::new();
        let mut problems = Vec::new();
        let problem = |position, place, message| Problem {
            file: file.to_owned(),
            position: Some(position),
            place,
            message,
        };
        for _ in 0..MAX_ROUNDS {
            let root = Decoder {
                node: self,
                step: Step::Root,
                left_out: &left_out,
            };
            let error = match T::deserialize(root) {
                Ok(value) => return (Some(value), problems),
                Err(error) => error,
            };
            let (node, position) = error.culprit.unwrap_or((self, self.position));
            if !error.follows_from_another {
                let place = error.place.trim_start_matches('.').to_owned();
                problems.push(problem(position, place, error.message));
            }
            if std::ptr::eq(node, self) {
                return (None, problems);
            }
            left_out.insert(node);
        }
        let message = "there may be more errors than these".to_owned();
        problems.push(problem(self.position, String::new(), message));
        (None, problems)
    }
}

#[derive(Debug, Default)]
struct Error {
    message: String,
    place: String,
    culprit: Option<(*const Node, Position)>,
    missing_key: bool,
    follows_from_another: bool,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            ..Self::default()
        }
    }

    fn missing_field(key: &'static str) -> Self {
        Self {
            missing_key: true,
            ..Self::custom(format!("`{key}` is required"))
        }
    }

    fn unknown_variant(written: &str, known: &'static [&'static str]) -> Self {
        Self::custom(unknown("value", written, known))
    }
}

fn unknown(what: &str, written: &str, known: &[&str]) -> String {
    match did_you_mean(written, known.iter().copied()) {
        Some(meant) => format!("unknown {what} {written:?}; did you mean `{meant}`?"),
        None => format!("unknown {what} {written:?}; expected {}", known.join(", ")),
    }
}

impl Problem {
    /// Whether this is an unknown key that is nearly a known one.
    pub fn is_misspelt_key(&self) -> bool {
        self.message.starts_with("unknown key ") && self.message.ends_with("`?")
    }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Root,
    Key(&'a str),
    Index(usize),
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a Node,
    step: Step<'a>,
    left_out: &'a LeftOut,
}

impl<'a> Decoder<'a> {
    fn child(self, node: &'a Node, step: Step<'a>) -> Option<Self> {
        let kept = !self.left_out.contains(&std::ptr::from_ref(node));
        kept.then_some(Self { node, step, ..self })
    }

    /// Adds this value's step to the place of an error that passes through it.
    fn located<T>(self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|mut error| {
            error.culprit.get_or_insert((self.node, self.node.position));
            match self.step {
                Step::Root => {}
                Step::Key(key) => error.place.insert_str(0, &format!(".{key}")),
                Step::Index(index) => error.place.insert_str(0, &format!("[{index}]")),
            }
            error
        })
    }

    fn mismatch<T>(self, wanted: &str) -> Result<T, Error> {
        let found = match self.node.content {
            Content::Null => "nothing",
            Content::Text(_) | Content::Typed { .. } | Content::MergeKey => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a map",
        };
        let message = match self.node.as_text() {
            Some(_) if !wanted.starts_with("a list") && !wanted.starts_with("a map") => {
                format!("expected {wanted}")
            }
            _ => format!("expected {wanted}, found {found}"),
        };
        Err(de::Error::custom(message))
    }

    fn map<V: Visitor<'a>>(self, keys: Option<&[&str]>, visitor: V) -> Result<V::Value, Error> {
        let entries: &[Entry] = match &self.node.content {
            Content::Map(entries) => entries,
            Content::Null => &[],
            _ => return self.mismatch("a map of keys and values"),
        };
        let mut kept = Vec::with_capacity(entries.len());
        for entry in entries {
            let key = entry.key.as_str();
            let Some(value) = self.child(&entry.value, Step::Key(key)) else {
                continue;
            };
            if let Some(keys) = keys.filter(|keys| !keys.contains(&key)) {
                return Err(Error {
                    culprit: Some((&entry.value, entry.key_position)),
                    place: format!(".{key}"),
                    ..de::Error::custom(unknown("key", key, keys))
                });
            }
            kept.push((key, value));
        }
        let incomplete = kept.len() < entries.len();
        visitor
            .visit_map(MapDeserializer::new(kept.into_iter()))
            .map_err(|mut error: Error| {
                error.follows_from_another |=
                    incomplete && error.missing_key && error.culprit.is_none();
                error
            })
    }
}

impl<'a> IntoDeserializer<'a, Error> for Decoder<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            self.located(match self.node.as_text().and_then(|text| text.parse().ok()) {
                Some(number) => visitor.visit_u64(number),
                None => self.mismatch("a whole number"),
            })
        }
    )*};
}

impl<'a> Deserializer<'a> for Decoder<'a> {
    type Error = Error;

    /// Whatever is not a container, a boolean or a whole number is text.
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.located(match self.node.as_text() {
            Some(text) => visitor.visit_str(text),
            None if self.node.is_null() => visitor.visit_str(""),
            None => self.mismatch("a single value"),
        })
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.node.as_text().unwrap_or_default().to_lowercase();
        self.located(match Scalar::of(&text) {
            Scalar::Bool(flag) => visitor.visit_bool(flag),
            _ => self.mismatch("true or false"),
        })
    }

    whole_numbers!(deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64);

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.node.content, Content::List(_) | Content::Null) {
            return self.located(self.mismatch("a list, as in [a, b]"));
        }
        let items = self.node.items().iter().enumerate();
        let kept = items.filter_map(|(index, item)| self.child(item, Step::Index(index)));
        self.located(visitor.visit_seq(SeqDeserializer::new(kept)))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.located(self.map(None, visitor))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.located(self.map(Some(keys), visitor))
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.located(match self.node.as_text() {
            Some(text) => visitor.visit_enum(text.into_deserializer()),
            None => self.mismatch(&format!("one of {}", known.join(", "))),
        })
    }

    /// `AnyValue` is the one such type.
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.located(
            visitor
                .visit_newtype_struct(self.node.to_json())
                .map_err(de::Error::custom),
        )
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i128 u8 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct identifier
    }
}
