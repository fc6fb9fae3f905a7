//! Cuts a review down to what one backend is to see, in one pass and without building a tree.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use admission_gateway_backends::json::{JsonError, Key};
use admission_gateway_backends::{Review, ReviewError};
use admission_gateway_config as config;
use serde::Serialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// What a decoder generated from Kubernetes' types insists on.
const STAND_INS: [(&str, &str); 4] = [
    ("userInfo", "{}"),
    ("object", "null"),
    ("oldObject", "null"),
    ("options", "null"),
];

pub(crate) struct View {
    /// Starting at the envelope. Absent when nothing is cut.
    cut: Option<Cut>,
    redact_secrets: bool,
}

/// What becomes of one value.
enum Cut {
    Keep,
    Drop,
    Enter(Inside),
}

struct Inside {
    named: Vec<(String, Cut)>,
    others: Box<Cut>,
    /// Whether a scalar stays where pointers expected a container.
    keeps_scalar: bool,
    stand_ins: &'static [(&'static str, &'static str)],
}

impl View {
    pub(crate) fn new(settings: &config::View) -> Self {
        let only = settings.only.is_some();
        let pointers = settings.only.as_ref().unwrap_or(&settings.omit);
        let cut = (only || !pointers.is_empty()).then(|| {
            let steps: Vec<_> = pointers
                .iter()
                .map(|pointer| pointer.0.as_slice())
                .collect();
            let mut request = Inside::new(&steps, only);
            let always = config::View::ALWAYS_SENT.map(|field| (field.to_owned(), Cut::Keep));
            request.named.splice(..0, always);
            request.stand_ins = &STAND_INS;
            Cut::Enter(Inside {
                named: vec![("request".into(), Cut::Enter(request))],
                others: Box::new(Cut::Keep),
                keeps_scalar: true,
                stand_ins: &[],
            })
        });
        Self {
            cut,
            redact_secrets: settings.redact_secrets,
        }
    }

    pub(crate) fn of(&self, review: &Arc<Review>) -> Result<Arc<Review>, ReviewError> {
        let redacted = self.redact_secrets.then(|| review.without_secret_values());
        let review = redacted
            .transpose()?
            .flatten()
            .map_or_else(|| review.clone(), Arc::new);
        let Some(cut) = &self.cut else {
            return Ok(review);
        };
        let mut out = Vec::with_capacity(1024);
        let text = str::from_utf8(review.body()).unwrap_or_default();
        Copier { cut, out: &mut out }
            .deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(JsonError::from)?;
        Review::parse(out.into()).map(Arc::new)
    }
}

impl Cut {
    fn new(pointers: &[&[String]], only: bool) -> Self {
        let listed = pointers.iter().any(|steps| steps.is_empty());
        if !listed && !pointers.is_empty() {
            Self::Enter(Inside::new(pointers, only))
        } else if listed == only {
            Self::Keep
        } else {
            Self::Drop
        }
    }
}

impl Inside {
    /// No pointer is empty. A named member also follows the pointers that have `*` in its place.
    fn new(pointers: &[&[String]], only: bool) -> Self {
        let under = |key: &str| {
            let through = pointers
                .iter()
                .filter(|steps| steps[0] == key || steps[0] == "*");
            Cut::new(&through.map(|steps| &steps[1..]).collect::<Vec<_>>(), only)
        };
        let keys: BTreeSet<_> = pointers.iter().map(|steps| &steps[0]).collect();
        let keys = keys.into_iter().filter(|key| *key != "*");
        Self {
            named: keys.map(|key| (key.clone(), under(key))).collect(),
            others: Box::new(under("*")),
            keeps_scalar: !only,
            stand_ins: &[],
        }
    }

    fn cut(&self, is_named: impl Fn(&str) -> bool) -> &Cut {
        let named = self.named.iter().find(|(name, _)| is_named(name));
        named.map_or(&self.others, |(_, cut)| cut)
    }
}

/// Copies what stays of one value. It yields whether anything did.
struct Copier<'a> {
    cut: &'a Cut,
    out: &'a mut Vec<u8>,
}

impl<'de> DeserializeSeed<'de> for Copier<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<bool, D::Error> {
        match self.cut {
            Cut::Drop => value.deserialize_ignored_any(IgnoredAny).map(|_| false),
            Cut::Keep => {
                let raw: &RawValue = de::Deserialize::deserialize(value)?;
                self.out.extend_from_slice(raw.get().as_bytes());
                Ok(true)
            }
            Cut::Enter(inside) => value.deserialize_any(Entering {
                inside,
                out: self.out,
            }),
        }
    }
}

struct Entering<'a> {
    inside: &'a Inside,
    out: &'a mut Vec<u8>,
}

impl Entering<'_> {
    fn write<E: de::Error>(&mut self, value: impl Serialize) -> Result<bool, E> {
        serde_json::to_writer(&mut *self.out, &value).map_err(E::custom)?;
        Ok(true)
    }

    fn scalar<E: de::Error>(mut self, value: impl Serialize) -> Result<bool, E> {
        if self.inside.keeps_scalar {
            self.write(value)
        } else {
            Ok(false)
        }
    }

    /// Ends a member with a comma, or takes back what was written of it since `start`.
    fn end_member(&mut self, kept: bool, start: usize) {
        if kept {
            self.out.push(b',')
        } else {
            self.out.truncate(start)
        }
    }

    fn close<E>(self, bracket: u8) -> Result<bool, E> {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
        Ok(true)
    }
}

impl<'de> Visitor<'de> for Entering<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<bool, A::Error> {
        let mut missing = self.inside.stand_ins.to_vec();
        self.out.push(b'{');
        while let Some(Key(key)) = map.next_key()? {
            let (cut, start) = (self.inside.cut(|name| name == key), self.out.len());
            if !matches!(cut, Cut::Drop) {
                self.write(&key)?;
                self.out.push(b':');
            }
            let kept = map.next_value_seed(Copier { cut, out: self.out })?;
            missing.retain(|(name, _)| !kept || *name != key);
            self.end_member(kept, start);
        }
        for (name, stand_in) in missing {
            for part in ["\"", name, "\":", stand_in, ","] {
                self.out.extend_from_slice(part.as_bytes());
            }
        }
        self.close(b'}')
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<bool, A::Error> {
        self.out.push(b'[');
        for index in 0_usize.. {
            let (cut, start) = (
                self.inside.cut(|name| name.parse() == Ok(index)),
                self.out.len(),
            );
            match items.next_element_seed(Copier { cut, out: self.out })? {
                Some(kept) => self.end_member(kept, start),
                None => break,
            }
        }
        self.close(b']')
    }

    fn visit_unit<E: de::Error>(mut self) -> Result<bool, E> {
        self.write(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<bool, E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<bool, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<bool, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<bool, E> {
        self.scalar(value)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<bool, E> {
        self.scalar(value)
    }
}

#[cfg(test)]
mod tests;
