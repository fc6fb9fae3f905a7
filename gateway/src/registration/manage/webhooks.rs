//! The two webhook configurations.
//!
//! An annotation says what was last applied. The entries are rewritten when that differs from
//! what the routes need, never because they do, so another manager's edit starts no contest.

use std::time::Duration;

use anyhow::{Context, bail};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::certificate::Certificate;
use super::digest;
use super::lease::Standing;
use super::trust::{self, Trust};
use crate::call::Phase;
use crate::registration::{Target, manifest};
use crate::snapshot::Snapshot;

const PHASES: [Phase; 2] = [Phase::Mutate, Phase::Validate];
/// In the order of every pair in this module.
pub(super) const KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
const APPLIED: &str = "admission-gateway.internal/applied";
/// Marks an object that the gateway made. One that an installer made is emptied, not deleted.
const CREATED: &str = "admission-gateway.internal/created";

const MAX_REPEATS: u32 = 3;
const PAUSE_AFTER_REPEATS: Duration = Duration::from_secs(600);

/// The entries that this replica's routes need, without a `caBundle`.
pub(super) struct Wanted {
    /// Differs between configurations, and between releases that register one differently.
    pub(super) id: String,
    entries: [Vec<Value>; 2],
}

impl Wanted {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let Snapshot { config, plan, .. } = snapshot;
        let entries = PHASES.map(|phase| {
            let target = Target::of(&config.registration);
            let object = target.and_then(|target| manifest(config, plan, phase, &target, None));
            object.map_or_else(Vec::new, |object| entries_of(&object).to_vec())
        });
        Self {
            id: digest(json!([snapshot.hash, entries]).to_string()),
            entries,
        }
    }

    pub(super) fn needs(&self, phase: usize) -> bool {
        !self.entries[phase].is_empty()
    }

    fn mark(&self, phase: usize) -> String {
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

    pub(super) fn is_current(&self, phase: usize, wanted: &Wanted) -> bool {
        self.0[phase]
            .as_ref()
            .map_or(!wanted.needs(phase), |object| {
                object.annotations().get(APPLIED) == Some(&wanted.mark(phase))
            })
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
        wanted: &Wanted,
        trust: &Trust,
        standing: &Standing,
    ) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        for writer in &mut self.0 {
            errors.extend(writer.write(live, wanted, trust, standing).await.err());
        }
        errors
    }
}

struct Writer {
    api: Api<DynamicObject>,
    blank: DynamicObject,
    name: String,
    phase: usize,
    /// Its content, how many times running that was written, and when last.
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
        wanted: &Wanted,
        trust: &Trust,
        standing: &Standing,
    ) -> anyhow::Result<()> {
        let (phase, found) = (self.phase, live.0[self.phase].as_ref());
        let rewrite = standing.decides && !live.is_current(phase, wanted);
        let mut object = match found {
            Some(found) => found.clone(),
            None if rewrite && standing.may_create => {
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
            if !wanted.needs(phase) && object.annotations().contains_key(CREATED) {
                return self.delete(object).await;
            }
            entries.clone_from(&wanted.entries[phase]);
            (object.annotations_mut()).insert(APPLIED.into(), wanted.mark(phase));
        }
        trust.apply(&mut entries, &live.cas(), &standing.unneeded_cas);
        if !rewrite && entries == before {
            return Ok(());
        }
        // Without the entries themselves, which the API server and other managers add to.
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
        super::save(&self.api, kind, object).await?;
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
