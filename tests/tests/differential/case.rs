//! Some webhooks, some requests, and how the gateway is known to differ on them.

use std::sync::Arc;

use admission_gateway_tests::{Call, Reply, merged};
use serde_json::{Value, json};

use super::requests::{self, Request};

pub type Script = Arc<dyn Fn(&Call) -> Reply + Send + Sync>;

#[derive(Clone)]
pub struct Hook {
    pub mutating: bool,
    /// The webhook, without its name and `clientConfig`.
    pub spec: Value,
    pub script: Script,
    /// A `clientConfig`, for a server other than the one that runs the scripts.
    pub client: Option<Value>,
}

/// A rule from lists written with commas.
pub fn rule(groups: &str, versions: &str, operations: &str, resources: &str) -> Value {
    let list = |text: &str| json!(text.split(',').collect::<Vec<_>>());
    json!({
        "apiGroups": list(groups),
        "apiVersions": list(versions),
        "operations": list(operations),
        "resources": list(resources),
    })
}

/// A validator of ConfigMaps and Pods.
pub fn validator(script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Hook {
    Hook {
        mutating: false,
        spec: json!({
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule("", "v1", "*", "configmaps,pods")],
        }),
        script: Arc::new(script),
        client: None,
    }
}

pub fn mutator(script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Hook {
    Hook {
        mutating: true,
        ..validator(script)
    }
}

pub fn allowing() -> Hook {
    validator(|_| Reply::allow())
}

pub fn patching(patch: Value) -> Hook {
    mutator(move |_| Reply::allow().patch(patch.clone()))
}

/// A mutator that sets a label on whatever can carry one.
pub fn labelling(key: &'static str, value: &'static str) -> Hook {
    mutator(move |call| {
        let Some(metadata) = call.object().get("metadata") else {
            return Reply::allow();
        };
        let labels = merged(metadata["labels"].clone(), json!({key: value}));
        Reply::allow().patch(json!([{"op": "add", "path": "/metadata/labels", "value": labels}]))
    })
}

impl Hook {
    pub fn with(self, fields: Value) -> Self {
        Self {
            spec: merged(self.spec, fields),
            ..self
        }
    }

    pub fn on(self, rule: Value) -> Self {
        self.with(json!({"rules": [rule]}))
    }

    pub fn ignoring_failure(self) -> Self {
        self.with(json!({"failurePolicy": "Ignore"}))
    }

    pub fn reinvoked(self) -> Self {
        self.with(json!({"reinvocationPolicy": "IfNeeded"}))
    }

    pub fn v1beta1(self) -> Self {
        self.with(json!({"admissionReviewVersions": ["v1beta1", "v1"]}))
    }

    pub fn when(self, expressions: &[&str]) -> Self {
        let named =
            |(index, expression)| json!({"name": format!("c{index}"), "expression": expression});
        let conditions: Vec<_> = expressions.iter().enumerate().map(named).collect();
        self.with(json!({"matchConditions": conditions}))
    }
}

/// What is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Facet {
    /// The code, reason, details and message of a refusal, or the final object.
    Outcome,
    Warnings,
    /// Which webhooks were called, with what, and for mutators in which order.
    Calls,
    /// The webhooks' own audit annotations.
    Audit,
}

pub struct Difference {
    /// Its name in docs/reference/differences.md.
    pub entry: &'static str,
    pub facets: &'static [Facet],
    /// The status code through the gateway.
    pub code: u16,
}

pub struct Case {
    pub name: String,
    pub hooks: Vec<Hook>,
    pub requests: Vec<Request>,
    /// The status code of each request when registered directly, which shows that the case
    /// exercises what its name says.
    pub code: Option<u16>,
    pub difference: Option<Difference>,
}

/// A case on the creation of a ConfigMap, which registered directly ends in `code`.
pub fn case(name: impl Into<String>, code: u16, hooks: impl Into<Vec<Hook>>) -> Case {
    Case {
        name: name.into(),
        hooks: hooks.into(),
        requests: vec![requests::create_config_map()],
        code: Some(code),
        difference: None,
    }
}

/// A case on many requests, whatever they end in.
pub fn survey(
    name: impl Into<String>,
    hooks: impl Into<Vec<Hook>>,
    requests: Vec<Request>,
) -> Case {
    Case {
        requests,
        code: None,
        ..case(name, 0, hooks)
    }
}

impl Case {
    pub fn sending(self, request: Request) -> Self {
        Self {
            requests: vec![request],
            ..self
        }
    }

    pub fn differs(self, entry: &'static str, facets: &'static [Facet], code: u16) -> Self {
        Self {
            difference: Some(Difference {
                entry,
                facets,
                code,
            }),
            ..self
        }
    }
}
