//! Takes an object through Kubernetes' types and back: nulls and zero values go, quantities become
//! canonical text, and defaults come.

use admission_gateway_cel::Quantity;
use admission_gateway_config::Fault;
use admission_gateway_config::builtin::schema::{self, Field};
use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::defaults;

/// Go ignores the spare bits of the last character.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
/// More faults of one object would tell its writer nothing new.
const MAX_FAULTS: usize = 20;

pub(crate) struct Decoder {
    /// A field that is unknown here may be known to a newer cluster, so a prediction keeps it.
    keeps_unknown: bool,
    /// How many more defaults and quantities it may write.
    room: usize,
    /// Values of the wrong type. They are left as they are, and no fault quotes one.
    pub(crate) faults: Vec<Fault>,
    /// The fields that were dropped, each with the nearest known name or an empty message.
    pub(crate) unknown: Vec<Fault>,
}

impl Decoder {
    pub(crate) fn for_manifest() -> Self {
        Self {
            keeps_unknown: false,
            room: usize::MAX,
            faults: Vec::new(),
            unknown: Vec::new(),
        }
    }

    /// A tenant wrote the template, and its defaults could outgrow the memory that was reserved for it.
    pub(crate) fn for_prediction() -> Self {
        Self {
            keeps_unknown: true,
            room: 1500,
            ..Self::for_manifest()
        }
    }

    pub(crate) fn decode(&mut self, value: &mut Value, of: &str) {
        let (holder, inner) = of.split_at(usize::from(of.starts_with(['[', '{'])));
        let wanted = match (holder, &mut *value) {
            ("[", Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.within(|| format!("[{index}]"), |this| this.element(item, inner));
                }
                return;
            }
            ("{", Value::Object(members)) => {
                // Every map of quantities is a list of resources.
                let inner = if inner == "Quantity" {
                    "Resource"
                } else {
                    inner
                };
                for (key, member) in members {
                    self.within(|| format!(".{key}"), |this| this.element(member, inner));
                }
                return;
            }
            ("[", _) => "a list",
            ("{", _) => "a map",
            (_, Value::Object(_)) if of.contains('.') => return self.object(value, of),
            _ if of.contains('.') => "a map",
            _ => match self.scalar(value, of) {
                Ok(()) => return,
                Err(wanted) => wanted,
            },
        };
        if self.faults.len() < MAX_FAULTS {
            self.faults
                .push(Fault::new("", format!("must be {wanted}")));
        }
    }

    /// In a list or a map, a null stands for the zero value.
    fn element(&mut self, value: &mut Value, of: &str) {
        if value.is_null() {
            *value = match of {
                "string" => json!(""),
                "integer" | "Resource" => json!(0),
                _ if of.contains('.') && !of.starts_with('[') => json!({}),
                _ => return,
            };
        }
        self.decode(value, of);
    }

    fn object(&mut self, object: &mut Value, of: &str) {
        let fields = schema::fields(of);
        let field = |key: &str| fields.iter().find(|field| field.name == key);
        if let Value::Object(members) = object {
            members.retain(|key, value| match field(key) {
                Some(field) => !value.is_null() && (field.keeps_zero || !is_zero(value, field.of)),
                None => self.keeps(key, fields),
            });
        }
        if self.room > 0 {
            defaults::of_type(of, object);
        }
        let Value::Object(members) = object else {
            return;
        };
        self.add_defaults(members, fields);
        for (key, value) in members.iter_mut().filter(|(_, value)| !value.is_null()) {
            if let Some(field) = field(key) {
                self.within(|| format!(".{key}"), |this| this.decode(value, field.of));
            }
        }
    }

    fn keeps(&mut self, key: &str, fields: &[Field]) -> bool {
        if !self.keeps_unknown && self.unknown.len() < MAX_FAULTS {
            let meant = admission_gateway_config::did_you_mean(key, fields.iter().map(|f| f.name));
            self.unknown
                .push(Fault::new(format!(".{key}"), meant.unwrap_or_default()));
        }
        self.keeps_unknown
    }

    fn add_defaults(&mut self, members: &mut Map<String, Value>, fields: &[Field]) {
        for field in fields {
            if let Some(default) = field.default
                && !members.contains_key(field.name)
                && self.take_room()
            {
                members.insert(field.name.into(), default.parse().unwrap_or_default());
            }
        }
    }

    fn take_room(&mut self) -> bool {
        let had_room = self.room > 0;
        self.room = self.room.saturating_sub(1);
        had_room
    }

    /// The error says what the value should have been.
    fn scalar(&mut self, value: &mut Value, of: &str) -> Result<(), &'static str> {
        let (fits, wanted) = match of {
            "string" if value.is_object() || value.is_array() => (false, "text"),
            "string" => (value.is_string(), "text; quote it"),
            "integer" => (value.is_i64(), "a whole number, without quotes"),
            "number" => (value.is_number(), "a number, without quotes"),
            "boolean" => (value.is_boolean(), "true or false, without quotes"),
            "IntOrString" => (
                value.is_i64() || value.is_string(),
                "a whole number or text",
            ),
            "Quantity" | "Resource" if self.take_room() => {
                let parsed = quantity(value).ok_or("a quantity, such as 500m or 2Gi")?;
                *value = match of {
                    "Resource" => parsed.rounded().to_string(),
                    _ => parsed.to_string(),
                }
                .into();
                return Ok(());
            }
            "bytes" => {
                let written = value.as_str().map(|text| text.replace(['\r', '\n'], ""));
                let bytes = written.and_then(|text| LENIENT_BASE64.decode(text).ok());
                *value = BASE64_STANDARD.encode(bytes.ok_or("base64")?).into();
                return Ok(());
            }
            "Time" => {
                let time = value
                    .as_str()
                    .and_then(|text| text.parse::<Timestamp>().ok());
                *value =
                    format!("{:.0}", time.ok_or("a time, such as 2027-01-24T12:00:00Z")?).into();
                return Ok(());
            }
            _ => return Ok(()),
        };
        fits.then_some(()).ok_or(wanted)
    }

    /// Puts `step` before the places of what `work` finds.
    fn within(&mut self, step: impl Fn() -> String, work: impl FnOnce(&mut Self)) {
        let (faults, unknown) = (self.faults.len(), self.unknown.len());
        work(self);
        for fault in self.faults[faults..]
            .iter_mut()
            .chain(&mut self.unknown[unknown..])
        {
            fault.place.insert_str(0, &step());
        }
    }
}

fn is_zero(value: &Value, of: &str) -> bool {
    match value {
        Value::Bool(flag) => !flag && of == "boolean",
        Value::Number(_) => *value == 0 && ["integer", "number"].contains(&of),
        Value::String(text) => text.is_empty() && ["string", "bytes"].contains(&of),
        Value::Array(items) => items.is_empty() && of.starts_with('['),
        Value::Object(members) => members.is_empty() && of.starts_with('{'),
        Value::Null => true,
    }
}

pub(super) fn quantity(value: &Value) -> Option<Quantity> {
    match value {
        Value::String(text) => Quantity::parse(text.trim()),
        // kubectl writes an exponent only for what is very small or very large, and the units follow that.
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if (1e-6..1e21).contains(&float.abs()) => {
                Quantity::parse(&float.to_string())
            }
            _ => Quantity::parse(&number.to_string()),
        },
        _ => None,
    }
}
