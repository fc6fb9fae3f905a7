//! The type of a manifest, and what the API server makes of it by that type.

use std::sync::Arc;

use admission_gateway_config::builtin::custom;
use serde_json::Value;

use crate::engine::api_server::Decoder;

#[derive(Clone)]
pub(crate) enum ObjectType {
    /// With its name, such as `core.v1.Pod`.
    BuiltIn(&'static str),
    Custom(Arc<CustomVersion>),
}

/// One version of a CustomResourceDefinition. By default nothing is known of it.
#[derive(Default)]
pub(crate) struct CustomVersion {
    schema: Value,
    /// Whether `status` is written apart from the rest.
    pub(super) has_status: bool,
}

impl CustomVersion {
    pub(super) fn of(version: &Value) -> Self {
        Self {
            schema: version["schema"]["openAPIV3Schema"].clone(),
            has_status: version["subresources"]["status"].is_object(),
        }
    }
}

impl ObjectType {
    /// Makes the object what mutating webhooks are sent. Returns a note for each field that it drops.
    pub(super) fn admit(&self, object: &mut Value) -> Result<Vec<String>, String> {
        let (mut decoder, mut notes) = (Decoder::for_manifest(), Vec::new());
        let root =
            match self {
                Self::BuiltIn(name) => {
                    decoder.admit(object, name);
                    ""
                }
                Self::Custom(version) => {
                    decoder.decode(&mut object["metadata"], "meta.v1.ObjectMeta");
                    let pruned = custom::conform(object, &version.schema).into_iter();
                    notes.extend(pruned.map(|place| {
                        format!("dropped `{place}`, which its definition does not have")
                    }));
                    ".metadata"
                }
            };
        let place = |place: &str| format!("{root}{place}").trim_start_matches('.').to_owned();
        let faults = decoder.faults.iter();
        let faults =
            Vec::from_iter(faults.map(|one| format!("`{}` {}", place(&one.place), one.message)));
        if !faults.is_empty() {
            return Err(faults.join(", and "));
        }
        notes.extend(decoder.unknown.iter().map(|field| {
            let hint = match &*field.message {
                "" => String::new(),
                meant => format!("; did you mean `{meant}`?"),
            };
            format!(
                "dropped `{}`, which Kubernetes does not have{hint}",
                place(&field.place)
            )
        }));
        Ok(notes)
    }
}
