//! Finds a binding's parameter objects among the manifests.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::written::{ParamKind, ParamRef};
use super::{Manifest, group_of};
use crate::{AnyValue, ParamObjects, Problem, builtin};

type GroupAndKind<'a> = (&'a str, &'a str);

pub(super) struct Objects<'a> {
    by_kind: HashMap<GroupAndKind<'a>, Vec<&'a Manifest>>,
    definitions: HashMap<GroupAndKind<'a>, &'a Manifest>,
    /// The kinds of which some policy takes its parameters.
    wanted: HashSet<GroupAndKind<'a>>,
}

impl<'a> Objects<'a> {
    pub(super) fn among(manifests: &'a [Arc<Manifest>]) -> Self {
        let (mut by_kind, mut definitions) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for manifest in manifests.iter().map(|one| &**one) {
            by_kind
                .entry(group_and_kind(manifest))
                .or_default()
                .push(manifest);
            if manifest.kind() == "CustomResourceDefinition" {
                let defined = manifest
                    .text(&["spec", "group"])
                    .zip(manifest.text(&["spec", "names", "kind"]));
                definitions.extend(defined.map(|defined| (defined, manifest)));
            }
        }
        Self {
            by_kind,
            definitions,
            wanted: HashSet::new(),
        }
    }

    pub(super) fn was_wanted(&self, manifest: &Manifest) -> bool {
        self.wanted.contains(&group_and_kind(manifest))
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
        let mut kinds = self.by_kind.iter();
        let all = kinds
            .find(|(kind, _)| **kind == key)
            .map_or(&[][..], |(_, all)| all);
        self.wanted
            .extend(all.first().map(|one| group_and_kind(one)));
        let definition = self
            .definitions
            .iter()
            .find(|(kind, _)| **kind == key)
            .map(|(_, one)| *one);
        let built_in = builtin::all()
            .iter()
            .find(|one| (one.group, one.kind) == key);
        let is_namespaced = match (built_in, definition) {
            (Some(known), _) => known.namespaced,
            (_, Some(definition)) => definition.text(&["spec", "scope"]) == Some("Namespaced"),
            _ => !reference.namespace.is_empty() || all.iter().any(|one| one.namespace().is_some()),
        };
        if !is_namespaced && !reference.namespace.is_empty() {
            return refuse("has a `namespace`, but the policy's `paramKind` is cluster-scoped");
        }
        let schema = definition.and_then(|definition| schema(definition, &of.api_version));
        let mut found = BTreeMap::new();
        for object in all
            .iter()
            .filter(|one| is_named_or_selected(one, reference))
        {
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
            if found
                .insert(
                    (namespace, object.name()),
                    as_stored(object, schema.as_ref()),
                )
                .is_some()
            {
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

fn group_and_kind(manifest: &Manifest) -> GroupAndKind<'_> {
    (group_of(manifest.api_version()), manifest.kind())
}

fn is_named_or_selected(object: &Manifest, reference: &ParamRef) -> bool {
    let Some(selector) = &reference.selector else {
        return object.name() == reference.name;
    };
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
    apply_defaults(&mut value, schema.unwrap_or(&Value::Null));
    AnyValue(value)
}

/// As in the API server, a null counts as absent unless the schema allows it.
fn apply_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| apply_defaults(item, &schema["items"])),
        Value::Object(members) => {
            let properties = &schema["properties"];
            members.retain(|key, member| !member.is_null() || properties[key]["nullable"] == true);
            for (key, property) in properties.as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    members.entry(key).or_insert_with(|| default.clone());
                }
            }
            for (key, member) in members {
                apply_defaults(
                    member,
                    properties
                        .get(key)
                        .unwrap_or(&schema["additionalProperties"]),
                );
            }
        }
        _ => {}
    }
}
