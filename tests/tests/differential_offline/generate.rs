//! Random manifests: a model with some of its variations, and noise in the fields that it leaves out.

use admission_gateway_config::builtin::{self, schema};
use admission_gateway_tests::merged;
use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::differential::random::pick;

/// The API server looks these up, replaces them, or keeps them behind a feature gate, as the manual says.
#[rustfmt::skip]
const LEFT_ALONE: [&str; 19] = [
    "apiVersion", "kind", "managedFields", "priority", "priorityClassName", "preemptionPolicy", "runtimeClassName",
    "overhead", "serviceAccount", "serviceAccountName", "resourceVersion", "selfLink", "hostnameOverride",
    "restartPolicy", "restartPolicyRules", "stopSignal", "fileKeyRef", "podCertificate", "tolerance",
];
/// These get only blanks. No `status` is applied, and no defaults suit a `type` that does not exist or does not fit.
const NO_NONSENSE: [&str; 6] = [
    "namespace",
    "rollingUpdate",
    "status",
    "type",
    "sessionAffinity",
    "image",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Noise {
    None,
    /// Nulls, zeros and what is empty.
    Blanks,
    /// Any value of the field's type, valid or not.
    Anything,
}

#[derive(Deserialize)]
pub struct Generator {
    pub definition: Value,
    pub models: Vec<Model>,
    /// It stands in a model wherever `POD` does.
    pod: Model,
}

#[derive(Deserialize)]
pub struct Model {
    base: Value,
    /// Lists of merge patches. At most one of each list is applied.
    #[serde(default)]
    variations: Vec<Vec<Value>>,
}

impl Model {
    pub fn kind(&self) -> &str {
        self.base["kind"].as_str().unwrap()
    }

    fn group_and_version(&self) -> (&str, &str) {
        let written = self.base["apiVersion"].as_str().unwrap();
        written.split_once('/').unwrap_or(("", written))
    }

    pub fn collection(&self) -> String {
        let known = builtin::all().iter().find(|one| one.kind == self.kind());
        let (resource, is_namespaced) =
            known.map_or(("widgets", true), |one| (one.name, one.namespaced));
        let place = if is_namespaced {
            "/namespaces/default"
        } else {
            ""
        };
        match self.group_and_version() {
            ("", version) => format!("/api/{version}{place}/{resource}"),
            (group, version) => format!("/apis/{group}/{version}{place}/{resource}"),
        }
    }

    fn varied(&self, random: &mut Rng) -> Value {
        let chosen = self
            .variations
            .iter()
            .filter_map(|choices| choices.get(random.usize(..=choices.len() * 3 / 2)));
        chosen.cloned().fold(self.base.clone(), merged)
    }
}

impl Generator {
    pub fn new() -> Self {
        serde_saphyr::from_str(include_str!("models.yaml")).unwrap()
    }

    pub fn manifest(&self, model: &Model, number: usize, noise: Noise, random: &mut Rng) -> Value {
        let mut manifest = merged(
            model.varied(random),
            json!({"metadata": {"name": format!("n{number}")}}),
        );
        self.fill(&mut manifest, model.kind(), random);
        let (group, version) = model.group_and_version();
        if let Some(of) =
            schema::of_kind(group, version, model.kind()).filter(|_| noise != Noise::None)
        {
            disturb(&mut manifest, of, noise, 0, random);
        }
        if model.kind() == "Widget" && noise != Noise::None {
            let key = pick(random, &["size", "note", "maybe", "parts"]);
            manifest["spec"][key] = Value::Null;
        }
        manifest
    }

    fn fill(&self, value: &mut Value, kind: &str, random: &mut Rng) {
        if *value == "POD" {
            *value = self.pod.varied(random);
            if kind.ends_with("Job") {
                value["restartPolicy"] = "Never".into();
            }
        }
        match value {
            Value::String(text) if text == "QUANTITY" => *value = quantity(random),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|one| self.fill(one, kind, random)),
            Value::Object(members) => members
                .values_mut()
                .for_each(|one| self.fill(one, kind, random)),
            _ => {}
        }
    }
}

fn quantity(random: &mut Rng) -> Value {
    if random.u8(..4) == 0 {
        return pick(
            random,
            &[
                json!(0),
                json!(1),
                json!(2000),
                json!(0.5),
                json!(1.25),
                json!(0.00001),
                json!(1e-7),
                json!(1e21),
            ],
        );
    }
    let sign = pick(random, &["", "", "", "+"]);
    let whole = pick(
        random,
        &[
            "0",
            "1",
            "01",
            "8",
            "100",
            "500",
            "1000",
            "1024",
            "1536",
            "2048000",
            "123456789012345678",
            "1234567890123456789",
        ],
    );
    let fraction = pick(
        random,
        &["", "", "", ".", ".0", ".5", ".500", ".001", ".0005", ".000"],
    );
    let suffix = pick(
        random,
        &[
            "", "", "n", "u", "m", "k", "M", "Ki", "Mi", "Gi", "Ei", "e0", "e3", "E2", "e-3",
            "e-4", "e+6",
        ],
    );
    // Kubernetes loses the suffix of what is over a thousand exabytes.
    let whole = if whole.len() > 12 && ["k", "M"].contains(&suffix) {
        "7"
    } else {
        whole
    };
    format!("{sign}{whole}{fraction}{suffix}").into()
}

/// Fills some of the fields that the value leaves out.
fn disturb(value: &mut Value, of: &str, noise: Noise, depth: usize, random: &mut Rng) {
    if let (Value::Array(items), Some(inner)) = (&mut *value, of.strip_prefix('[')) {
        items
            .iter_mut()
            .for_each(|item| disturb(item, inner, noise, depth, random));
    }
    for field in schema::fields(of)
        .iter()
        .filter(|field| !LEFT_ALONE.contains(&field.name))
    {
        let Value::Object(members) = value else {
            return;
        };
        if let Some(member) = members.get_mut(field.name) {
            disturb(member, field.of, noise, depth + 1, random);
        } else if random.u8(..6) == 0 {
            let is_blank = noise == Noise::Blanks
                || depth > 9
                || NO_NONSENSE.contains(&field.name)
                || random.u8(..3) == 0;
            let new = if is_blank {
                blank(field.of, random)
            } else {
                anything(field.of, depth, random)
            };
            members.insert(field.name.into(), new);
        }
    }
}

fn blank(of: &str, random: &mut Rng) -> Value {
    match of {
        _ if random.u8(..3) > 0 => Value::Null,
        "string" => json!(""),
        "integer" | "IntOrString" => json!(0),
        "boolean" => json!(false),
        _ if of.starts_with('[') => json!([]),
        _ if of.starts_with('{') => json!({}),
        _ => Value::Null,
    }
}

fn anything(of: &str, depth: usize, random: &mut Rng) -> Value {
    let mut element = |inner| match random.u8(..8) {
        0 => Value::Null,
        _ => anything(inner, depth, random),
    };
    match of {
        _ if of.starts_with('[') => json!([element(&of[1..])]),
        _ if of.starts_with('{') => json!({"cpu": element(&of[1..])}),
        "string" => json!("some"),
        "bytes" => pick(random, &[json!("c29tZQ=="), json!("c29t\nZR==")]),
        "integer" => json!(7),
        "boolean" => json!(true),
        "IntOrString" => pick(random, &[json!(7), json!("7"), json!("")]),
        "Quantity" => quantity(random),
        "Time" => json!("2027-01-24T12:00:00.7+01:00"),
        _ => {
            let mut object = json!({});
            disturb(&mut object, of, Noise::Anything, depth + 1, random);
            object
        }
    }
}
