//! The part of an object that a patch names. Only that becomes a tree, and the rest stays text.
//!
//! A patch does to an excerpt exactly what it does to the whole object, errors included. Every
//! value that a path ends at is there in full, and so is every list that a path leads through.

use std::collections::BTreeMap;
use std::ops::Range;

use admission_gateway_backends::json::{self, Cursor, JsonError, Outlined};
use serde_json::{Map, Value};

use super::pointer::unescape;

/// A value at this depth is taken in full, which bounds the recursion.
const MAX_SEGMENTS: usize = 8;
const LARGE_BYTES: usize = 256;
const MAX_LARGE: usize = 8;

/// The places in a value that patches read or write.
#[derive(Debug)]
pub(crate) enum Places {
    Whole,
    /// Only these, if the value is an object.
    Members(Vec<(String, Places)>),
}

/// What an excerpt leaves out of a value.
#[derive(Default)]
pub(crate) struct Rest {
    /// The other members of an object as JSON, each followed by a comma.
    members: Vec<u8>,
    /// Where the first few large values lie among them, so that the next patch need not pass over those.
    large: Vec<Range<usize>>,
    inside: BTreeMap<String, Rest>,
}

impl Places {
    pub(crate) const NONE: Self = Self::Members(Vec::new());

    pub(super) fn at(path: &str) -> Self {
        let keys = Vec::from_iter(path.split('/').skip(1).take(MAX_SEGMENTS));
        let around = |inner, key| Self::Members(vec![(unescape(key), inner)]);
        keys.into_iter().rfold(Self::Whole, around)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        let (Self::Members(own), Self::Members(others)) = (&mut *self, other) else {
            return *self = Self::Whole;
        };
        for (key, places) in others {
            match own.iter_mut().find(|(known, _)| *known == key) {
                Some((_, known)) => known.merge(places),
                None => own.push((key, places)),
            }
        }
    }

    /// The document with nothing but these places, and what that leaves out.
    pub(crate) fn excerpt(&self, document: &Outlined) -> Result<(Value, Rest), JsonError> {
        json::check_limits(document)?;
        self.read(&mut document.cursor()?)
    }

    fn read(&self, cursor: &mut Cursor<'_>) -> Result<(Value, Rest), JsonError> {
        let (Self::Members(wanted), Some(b'{')) = (self, cursor.peek()) else {
            return Ok((json::parse(cursor.skip()?.as_bytes())?, Rest::default()));
        };
        let (mut taken, mut rest) = (Map::new(), Rest::default());
        cursor.object(|key, value| {
            if let Some((key, places)) = wanted.iter().find(|(name, _)| name == key) {
                let (excerpt, inside) = places.read(value)?;
                taken.insert(key.clone(), excerpt);
                rest.inside.insert(key.clone(), inside);
            } else {
                let value = value.skip()?;
                rest.members.reserve(value.len() + 256);
                write_key(key, &mut rest.members)?;
                if value.len() >= LARGE_BYTES && rest.large.len() < MAX_LARGE {
                    rest.large
                        .push(rest.members.len()..rest.members.len() + value.len());
                }
                rest.members.extend_from_slice(value.as_bytes());
                rest.members.push(b',');
            }
            Ok(())
        })?;
        Ok((taken.into(), rest))
    }
}

impl Rest {
    /// Writes the whole document, with the excerpt as a patch has left it, and notes where its large values lie.
    pub(crate) fn write_with(
        &self,
        excerpt: &Value,
        out: &mut Vec<u8>,
        large: &mut Vec<Range<usize>>,
    ) -> Result<(), JsonError> {
        let Value::Object(fields) = excerpt else {
            return Ok(serde_json::to_writer(out, excerpt)?);
        };
        out.push(b'{');
        large.extend(
            self.large
                .iter()
                .map(|span| out.len() + span.start..out.len() + span.end),
        );
        out.extend_from_slice(&self.members);
        for (key, value) in fields {
            write_key(key, out)?;
            match self.inside.get(key) {
                Some(rest) => rest.write_with(value, out, large)?,
                None => serde_json::to_writer(&mut *out, value)?,
            }
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        Ok(())
    }
}

fn write_key(key: &str, out: &mut Vec<u8>) -> Result<(), JsonError> {
    serde_json::to_writer(&mut *out, key)?;
    out.push(b':');
    Ok(())
}
