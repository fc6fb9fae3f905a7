//! Cuts a review down to what one backend is to see, in one pass and without building a tree.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission_gateway_backends::json::{self, Cursor, JsonError};
use admission_gateway_backends::{Review, ReviewError};
use admission_gateway_config as config;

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
            redact_secrets: settings.redacts_secrets(),
        }
    }

    /// The memory that making the view takes, unless the review is sent as it is.
    pub(crate) fn memory_needed(&self, review: &Review) -> Option<usize> {
        let body = review.body();
        if self.redact_secrets && review.holds_secrets() {
            return Some(json::tree_bytes(body) + body.len());
        }
        self.cut.as_ref().map(|_| body.len())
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
        copy(cut, &mut review.outlined().cursor()?, &mut out)?;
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

/// Copies what stays of the value at the cursor, and returns whether anything did.
fn copy(cut: &Cut, value: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<bool, JsonError> {
    match (cut, value.peek()) {
        (Cut::Enter(inside), Some(b'{')) => copy_object(inside, value, out)?,
        (Cut::Enter(inside), Some(b'[')) => copy_array(inside, value, out)?,
        (Cut::Enter(inside), first) if !inside.keeps_scalar && first != Some(b'n') => {
            return Ok(false);
        }
        (Cut::Drop, _) => return Ok(false),
        _ => out.extend_from_slice(value.skip()?.as_bytes()),
    }
    Ok(true)
}

fn copy_object(
    inside: &Inside,
    object: &mut Cursor<'_>,
    out: &mut Vec<u8>,
) -> Result<(), JsonError> {
    let mut missing = inside.stand_ins.to_vec();
    out.push(b'{');
    object.object(|key, value| {
        let (cut, start) = (inside.cut(|name| name == key), out.len());
        if matches!(cut, Cut::Drop) {
            return Ok(());
        }
        serde_json::to_writer(&mut *out, key)?;
        out.push(b':');
        let kept = copy(cut, value, out)?;
        missing.retain(|(name, _)| !kept || *name != key);
        if kept {
            out.push(b',')
        } else {
            out.truncate(start)
        }
        Ok(())
    })?;
    for (name, stand_in) in missing {
        for part in ["\"", name, "\":", stand_in, ","] {
            out.extend_from_slice(part.as_bytes());
        }
    }
    close(out, b'}');
    Ok(())
}

fn copy_array(inside: &Inside, array: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<(), JsonError> {
    let mut index = 0_usize;
    out.push(b'[');
    array.array(|item| {
        if copy(inside.cut(|name| name.parse() == Ok(index)), item, out)? {
            out.push(b',');
        }
        index += 1;
        Ok(())
    })?;
    close(out, b']');
    Ok(())
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

#[cfg(test)]
mod tests;
