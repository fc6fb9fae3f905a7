//! The two webhook configurations.
//!
//! An annotation holds the hash of the entries that were last applied. They are rewritten only when
//! the routes need entries with another hash, so the gateway never fights another manager's edit.

use std::time::Duration;

use admission_gateway_config::Config;
use anyhow::{Context, bail};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::{self, digest};
use super::certificate::Certificate;
use super::trust::{self, Trust};
use crate::engine::decision::Phase;
use crate::engine::manifest::{OWN_ENTRY, Target, manifest, own_entry};
use crate::engine::plan::Plan;

const PHASES: [Phase; 2] = [Phase::Mutate, Phase::Validate];
/// A `phase` is an index into this, and into every other pair in this module.
pub(super) const KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
const APPLIED: &str = "admission-gateway.internal/applied";
/// Marks an object that the gateway made. One that an installer made is emptied, not deleted.
const CREATED: &str = "admission-gateway.internal/created";

const MAX_REPEATS: u32 = 3;
const PAUSE_AFTER_REPEATS: Duration = Duration::from_secs(600);

/// What this replica may do to the registration in one pass.
#[derive(Default)]
pub(super) struct WritePolicy {
    /// Its configuration holds the Lease, so it may rewrite the entries.
    pub(super) holds_lease: bool,
    /// False once someone has deleted the registration to break the glass.
    pub(super) may_create: bool,
    /// The ids of the CAs that no replica needs, which it may remove.
    pub(super) unneeded_cas: Vec<String>,
}

/// The entries that this replica's routes need, without a `caBundle`.
pub(super) struct Desired {
    /// Identifies the configuration in the Lease. It also changes if a release registers it differently.
    pub(super) id: String,
    entries: [Vec<Value>; 2],
}

impl Desired {
    pub(super) fn new(config: &Config, plan: &Plan, hash: &str, config_map: Option<&str>) -> Self {
        let mut entries = PHASES.map(|phase| {
            let target = Target::of(&config.registration);
            let object = target.and_then(|target| manifest(config, plan, phase, &target, None));
            object.map_or_else(Vec::new, |object| entries_of(&object).to_vec())
        });
        let own = config.registration.service.as_ref().zip(config_map);
        entries[1].extend(own.map(|(service, name)| own_entry(service, name)));
        Self {
            id: digest(json!([hash, entries]).to_string()),
            entries,
        }
    }

    /// Leaves only the entry for the gateway's own ConfigMap.
    pub(super) fn remove_routes(&mut self) {
        for entries in &mut self.entries {
            entries.retain(|entry| entry["name"] == OWN_ENTRY);
        }
    }

    pub(super) fn needs(&self, phase: usize) -> bool {
        !self.entries[phase].is_empty()
    }

    fn hash(&self, phase: usize) -> String {
        digest(json!(self.entries[phase]).to_string())
    }
}

/// The objects as one pass found them.
pub(super) struct Live([Option<DynamicObject>; 2]);

impl Live {
    pub(super) fn has(&self, phase: usize) -> bool {
        self.0[phase].is_some()
    }

    /// Whether someone has made an object that no replica has filled yet.
    pub(super) fn has_new_object(&self) -> bool {
        let mut objects = self.0.iter().flatten();
        objects.any(|object| !object.annotations().contains_key(APPLIED))
    }

    pub(super) fn is_current(&self, phase: usize, desired: &Desired) -> bool {
        self.0[phase]
            .as_ref()
            .map_or(!desired.needs(phase), |object| {
                object.annotations().get(APPLIED) == Some(&desired.hash(phase))
            })
    }

    /// How the registration differs from the desired one, if it does.
    pub(super) fn drift(&self, desired: &Desired) -> Option<String> {
        (0..2).find_map(|phase| {
            let kind = KINDS[phase];
            let Some(object) = &self.0[phase] else {
                return (desired.needs(phase)).then(|| format!("the {kind} does not exist"));
            };
            let present = entries_of(&object.data);
            let mut names = desired.entries[phase].iter().map(|entry| &entry["name"]);
            if let Some(name) = names.find(|name| present.iter().all(|e| e["name"] != **name)) {
                return Some(format!("the {kind} lacks the entry {name}"));
            }
            (!present.is_empty() && !self.is_current(phase, desired))
                .then(|| format!("the {kind} has the entries of another configuration"))
        })
    }

    pub(super) fn has_routes(&self) -> bool {
        self.entries().any(|entry| entry["name"] != OWN_ENTRY)
    }

    pub(super) fn has_own_entry(&self) -> bool {
        self.entries().any(|entry| entry["name"] == OWN_ENTRY)
    }

    pub(super) fn cas(&self) -> Vec<Certificate> {
        trust::distinct(self.entries().flat_map(trust::cas_of))
    }

    pub(super) fn trusts(&self, ca: &Certificate) -> bool {
        self.entries()
            .all(|entry| trust::cas_of(entry).contains(ca))
    }

    fn entries(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().flatten().flat_map(|o| entries_of(&o.data))
    }
}

fn entries_of(object: &Value) -> &[Value] {
    object["webhooks"].as_array().map_or(&[], Vec::as_slice)
}

pub(super) struct Webhooks([Writer; 2]);

impl Webhooks {
    pub(super) fn new(client: &kube::Client, name: &str) -> Self {
        Self([0, 1].map(|phase| {
            let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", KINDS[phase]);
            let resource = ApiResource::from_gvk(&kind);
            Writer {
                api: Api::all_with(client.clone(), &resource),
                blank: DynamicObject::new(name, &resource).data(json!({})),
                name: name.to_owned(),
                phase,
                last_write: None,
            }
        }))
    }

    pub(super) async fn read(&self) -> anyhow::Result<Live> {
        Ok(Live([self.0[0].read().await?, self.0[1].read().await?]))
    }

    pub(super) async fn write(
        &mut self,
        live: &Live,
        desired: &Desired,
        trust: &Trust,
        policy: &WritePolicy,
    ) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        for writer in &mut self.0 {
            errors.extend(writer.write(live, desired, trust, policy).await.err());
        }
        errors
    }
}

struct Writer {
    api: Api<DynamicObject>,
    blank: DynamicObject,
    name: String,
    phase: usize,
    /// The hash of the last write, how many times in a row it was made, and when it was last made.
    last_write: Option<(String, u32, Instant)>,
}

impl Writer {
    async fn read(&self) -> anyhow::Result<Option<DynamicObject>> {
        let found = self.api.get_opt(&self.name).await;
        found.with_context(|| format!("can't read the {} {}", KINDS[self.phase], self.name))
    }

    async fn write(
        &mut self,
        live: &Live,
        desired: &Desired,
        trust: &Trust,
        policy: &WritePolicy,
    ) -> anyhow::Result<()> {
        let (phase, found) = (self.phase, live.0[self.phase].as_ref());
        let rewrite = policy.holds_lease && !live.is_current(phase, desired);
        let mut object = match found {
            Some(found) => found.clone(),
            None if rewrite && policy.may_create => {
                let mut object = self.blank.clone();
                object
                    .annotations_mut()
                    .insert(CREATED.into(), "true".into());
                object
            }
            None => return Ok(()),
        };
        let before = entries_of(&object.data).to_vec();
        let mut entries = before.clone();
        if rewrite {
            if !desired.needs(phase) && object.annotations().contains_key(CREATED) {
                return self.delete(object).await;
            }
            entries.clone_from(&desired.entries[phase]);
            (object.annotations_mut()).insert(APPLIED.into(), desired.hash(phase));
        }
        trust.apply(&mut entries, &live.cas(), &policy.unneeded_cas);
        if !rewrite && entries == before {
            return Ok(());
        }
        // Repeated writes are told by these alone, since the API server and other managers add to entries.
        let bundles: Vec<_> = entries
            .iter()
            .map(|e| &e["clientConfig"]["caBundle"])
            .collect();
        let content = json!([object.uid(), object.annotations().get(APPLIED), bundles]);
        let count = entries.len();
        object.data["webhooks"] = entries.into();
        self.save(&object, digest(content.to_string())).await?;
        let (kind, name) = (KINDS[phase], &self.name);
        if rewrite {
            tracing::info!(kind, name, entries = count, "applied the registration");
        } else {
            tracing::info!(kind, name, "updated the caBundle");
        }
        Ok(())
    }

    async fn save(&mut self, object: &DynamicObject, content: String) -> anyhow::Result<()> {
        let kind = KINDS[self.phase];
        let repeats = match &self.last_write {
            Some((last, repeats, at)) if *last == content && at.elapsed() < PAUSE_AFTER_REPEATS => {
                *repeats
            }
            _ => 0,
        };
        if repeats >= MAX_REPEATS {
            bail!(
                "something keeps undoing changes to the {kind} {}, so it is left alone for {} minutes",
                self.name,
                PAUSE_AFTER_REPEATS.as_secs() / 60
            );
        }
        api::save(&self.api, kind, object).await?;
        self.last_write = Some((content, repeats + 1, Instant::now()));
        Ok(())
    }

    async fn delete(&self, object: DynamicObject) -> anyhow::Result<()> {
        let (kind, name) = (KINDS[self.phase], &self.name);
        let unchanged = DeleteParams::default().preconditions(Preconditions {
            resource_version: object.metadata.resource_version,
            uid: object.metadata.uid,
        });
        let deleted = self.api.delete(name, &unchanged).await;
        deleted.with_context(|| format!("can't delete the {kind} {name}"))?;
        tracing::info!(kind, name, "deleted a registration that no route needs");
        Ok(())
    }
}
