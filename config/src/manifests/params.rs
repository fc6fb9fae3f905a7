//! Finds a binding's parameter objects among the manifests.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::written::{ParamKind, ParamRef};
use super::{Manifest, group_of};
use crate::validate::selector_fault;
use crate::{AnyValue, LabelSelector, ParamObjects, Problem, builtin};

pub(super) struct Objects<'a> {
    by_kind: HashMap<(String, String), Kind<'a>>,
    /// Those that some binding refers to.
    selected: HashSet<*const Manifest>,
}

/// What the manifests hold of one kind.
#[derive(Default)]
struct Kind<'a> {
    by_name: HashMap<&'a str, Vec<&'a Manifest>>,
    have_namespaces: bool,
    definition: Option<&'a Manifest>,
}

impl<'a> Objects<'a> {
    pub(super) fn among(manifests: &'a [Arc<Manifest>]) -> Self {
        let mut all = Self {
            by_kind: HashMap::new(),
            selected: HashSet::new(),
        };
        for manifest in manifests {
            let kind = all.of(group_of(manifest.api_version()), manifest.kind());
            kind.by_name
                .entry(manifest.name())
                .or_default()
                .push(manifest);
            kind.have_namespaces |= manifest.namespace().is_some();
            if manifest.kind() == "CustomResourceDefinition"
                && let Some(group) = manifest.text(&["spec", "group"])
                && let Some(kind) = manifest.text(&["spec", "names", "kind"])
            {
                all.of(group, kind).definition = Some(manifest);
            }
        }
        all
    }

    fn of(&mut self, group: &str, kind: &str) -> &mut Kind<'a> {
        self.by_kind.entry((group.into(), kind.into())).or_default()
    }

    pub(super) fn was_selected(&self, manifest: &Manifest) -> bool {
        self.selected.contains(&std::ptr::from_ref(manifest))
    }

    /// Those that `binding` refers to, in the order of their namespaces and names.
    pub(super) fn select(
        &mut self,
        of: &ParamKind,
        reference: &ParamRef,
        binding: &Manifest,
    ) -> Result<ParamObjects, Problem> {
        let refuse = |message: &str| Err(binding.problem("spec.paramRef", message));
        let key = (group_of(&of.api_version), &*of.kind);
        if key == ("", "Secret") {
            return refuse(
                "a Secret can't be a parameter, since the gateway shows its configuration",
            );
        }
        if reference.name.is_empty() == reference.selector.is_none() {
            return refuse("needs either `name` or `selector`");
        }
        if let Some(fault) = reference.selector.as_ref().and_then(selector_fault) {
            return Err(binding.problem(
                &format!("spec.paramRef.selector.{}", fault.place),
                fault.message,
            ));
        }
        let kind = self.of(key.0, key.1);
        let definition = kind.definition;
        let built_in = builtin::all()
            .iter()
            .find(|one| (one.group, one.kind) == key);
        let is_namespaced = match (built_in, definition) {
            (Some(known), _) => known.namespaced,
            (_, Some(definition)) => definition.text(&["spec", "scope"]) == Some("Namespaced"),
            _ => !reference.namespace.is_empty() || kind.have_namespaces,
        };
        if !is_namespaced && !reference.namespace.is_empty() {
            return refuse("has a `namespace`, but the policy's `paramKind` is cluster-scoped");
        }
        let schema = definition.and_then(|definition| schema(definition, &of.api_version));
        let referred = match &reference.selector {
            Some(selector) => {
                let all = kind.by_name.values().flatten().copied();
                all.filter(|one| is_selected(one, selector)).collect()
            }
            None => kind
                .by_name
                .get(&*reference.name)
                .cloned()
                .unwrap_or_default(),
        };
        let mut found = BTreeMap::new();
        for object in referred {
            let namespace = match object.namespace() {
                _ if !is_namespaced => "",
                Some(namespace) if ["", namespace].contains(&&*reference.namespace) => namespace,
                Some(_) => continue,
                None => {
                    return Err(
                        object.problem("metadata", "a parameter object needs its `namespace`")
                    );
                }
            };
            if object.api_version() != of.api_version {
                let message = format!(
                    "must be {}, as the policy's `paramKind` has it",
                    of.api_version
                );
                return Err(object.problem("apiVersion", message));
            }
            self.selected.insert(object);
            let stored = as_stored(object, schema.as_ref());
            let mut data = stored.0["data"].as_object().into_iter().flatten();
            if let Some((name, _)) =
                data.find(|(_, value)| key == ("", "ConfigMap") && !value.is_string())
            {
                return Err(object.problem(&format!("data.{name}"), "must be text; quote it"));
            }
            if found.insert((namespace, object.name()), stored).is_some() {
                return Err(object.problem("metadata.name", "the files hold this object twice"));
            }
        }
        Ok(ParamObjects {
            items: found.into_values().collect(),
            per_namespace: is_namespaced && reference.namespace.is_empty(),
            parameter_not_found_action: reference.parameter_not_found_action,
        })
    }
}

fn is_selected(object: &Manifest, selector: &LabelSelector) -> bool {
    let labels = object
        .get(&["metadata"])
        .into_iter()
        .flat_map(|node| node.members_of("labels"));
    let labels =
        labels.map(|(key, value)| (key.into(), value.as_text().unwrap_or_default().into()));
    selector.matches(&labels.collect())
}

fn schema(definition: &Manifest, api_version: &str) -> Option<Value> {
    let mut versions = definition.get(&["spec", "versions"])?.items().iter();
    let version = versions.find(|one| {
        one.get("name").and_then(|name| name.as_text()) == api_version.rsplit('/').next()
    })?;
    Some(version.get("schema")?.get("openAPIV3Schema")?.to_json())
}

/// With its definition's defaults, and without the bulk that `kubectl get` prints.
fn as_stored(object: &Manifest, schema: Option<&Value>) -> AnyValue {
    let mut value = object.node.to_json();
    for (pointer, key) in [
        ("/metadata", "managedFields"),
        (
            "/metadata/annotations",
            "kubectl.kubernetes.io/last-applied-configuration",
        ),
    ] {
        if let Some(Value::Object(members)) = value.pointer_mut(pointer) {
            members.remove(key);
        }
    }
    crate::builtin::custom::conform(&mut value, schema.unwrap_or(&Value::Null));
    AnyValue(value)
}
