//! The two webhook configurations.
//!
//! An annotation holds the hash of the entries that were last applied. They are rewritten only when
//! the routes need entries with another hash, so the gateway never fights another manager's edit.

use std::time::Duration;

use admission_gateway_config::Config;
use anyhow::bail;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::{self, Handle, Write, digest};
use super::certificate::Certificate;
use super::chart::Owner;
use super::teams;
use super::trust::{self, Trust};
use crate::cluster::manifest::{NO_ENFORCER, OWN_ENTRY, Target, manifest, own_entry};
use crate::engine::plan::Plan;
use crate::engine::snapshot::Unloaded;
use crate::record::Phase;
use crate::text::shortened;

const PHASES: [Phase; 2] = [Phase::Mutate, Phase::Validate];
/// A `phase` is an index into this, and into every other pair in this module.
pub(super) const KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
const APPLIED: &str = "admission-gateway.internal/applied";
/// Marks an object that the gateway made. One that an installer made is emptied, not deleted.
const CREATED: &str = "admission-gateway.internal/created";

/// Says which teams' entries were left out, and why.
const REFUSED: &str = "admission-gateway.internal/refused";
const MAX_REFUSED_CHARS: usize = 2000;
/// Helm removes the registration before anything else by putting a hook in its place, and deleting that.
const HELM_HOOK: &str = "helm.sh/hook";

const MAX_REPEATS: u32 = 3;
const PAUSE_AFTER_REPEATS: Duration = Duration::from_secs(600);

/// What this replica may do to the registration in one pass.
#[derive(Default)]
pub(super) struct WritePolicy {
    /// Its configuration holds the Lease, so it may rewrite the entries.
    pub(super) holds_lease: bool,
    /// Someone has deleted the registration, so it is not to be made again.
    pub(super) is_glass_broken: bool,
    /// The ids of the CAs that no replica needs, which it may remove.
    pub(super) unneeded_cas: Vec<String>,
}

/// The entries that this replica's routes need, without a `caBundle`.
pub(super) struct Desired {
    /// Identifies the configuration in the Lease. It also changes if a release registers it differently.
    pub(super) id: String,
    entries: [Vec<Value>; 2],
    /// The teams whose files could not be loaded. They keep whatever entries they have.
    unloaded: Vec<String>,
}

impl Desired {
    /// `config_map` is the namespace and the name of the one to guard.
    pub(super) fn new(
        config: &Config,
        plan: &Plan,
        unloaded: &Unloaded,
        hash: &str,
        config_map: Option<(&str, &str)>,
    ) -> Self {
        let mut entries = PHASES.map(|phase| {
            let target = Target::of(&config.registration);
            let object = target.and_then(|target| manifest(config, plan, phase, &target, None));
            object.map_or_else(Vec::new, |object| entries_of(&object).to_vec())
        });
        let own = Target::of(&config.registration).zip(config_map);
        entries[1]
            .extend(own.map(|(target, (namespace, name))| own_entry(&target, namespace, name)));
        let unloaded: Vec<_> = unloaded.keys().cloned().collect();
        Self {
            id: digest(json!([hash, entries]).to_string() + &unloaded.join(" ")),
            entries,
            unloaded,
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
        digest(json!(self.entries[phase]).to_string() + &self.unloaded.join(" "))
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
                    && object.annotations().contains_key(NO_ENFORCER)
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
            let was_refused =
                self.is_current(phase, desired) && object.annotations().contains_key(REFUSED);
            let expected = desired.entries[phase].iter();
            let expected = expected.filter(|entry| !was_refused || teams::team_of(entry).is_none());
            let mut names = expected.map(|entry| &entry["name"]);
            if let Some(name) = names.find(|name| present.iter().all(|e| e["name"] != **name)) {
                return Some(format!("the {kind} lacks the entry {name}"));
            }
            (!present.is_empty() && !self.is_current(phase, desired))
                .then(|| format!("the {kind} has the entries of another configuration"))
        })
    }

    /// Why some teams' entries are missing or old, if they are.
    pub(super) fn refusal(&self) -> Option<String> {
        self.0
            .iter()
            .flatten()
            .find_map(|object| object.annotations().get(REFUSED).cloned())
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

pub(super) struct Webhooks(pub(super) [Writer; 2]);

impl Webhooks {
    pub(super) fn new(client: &kube::Client, name: &str) -> Self {
        Self([0, 1].map(|phase| {
            let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", KINDS[phase]);
            let resource = ApiResource::from_gvk(&kind);
            Writer {
                handle: Handle::new(Api::all_with(client.clone(), &resource), KINDS[phase], name),
                blank: DynamicObject::new(name, &resource).data(json!({})),
                phase,
                last_write: None,
            }
        }))
    }

    pub(super) async fn read(&self) -> anyhow::Result<Live> {
        Ok(Live([self.0[0].read().await?, self.0[1].read().await?]))
    }

    /// Makes a dry run of the desired entries, so that a refusal can be told from a wait.
    pub(super) async fn rehearse(&self, desired: &Desired) -> anyhow::Result<()> {
        for (writer, entries) in self.0.iter().zip(&desired.entries) {
            let admins = entries.iter().filter(|one| teams::team_of(one).is_none());
            let object = writer
                .blank
                .clone()
                .data(json!({"webhooks": Vec::from_iter(admins)}));
            let (name, params) = (
                &writer.handle.name,
                PatchParams::apply("admission-gateway-verify")
                    .force()
                    .dry_run(),
            );
            let tried = writer
                .handle
                .api
                .patch(name, &params, &Patch::Apply(&object))
                .await;
            writer.handle.explain("write", tried)?;
        }
        Ok(())
    }
}

pub(super) struct Writer {
    handle: Handle<DynamicObject>,
    blank: DynamicObject,
    phase: usize,
    /// The hash of the last write, how many times in a row it was made, and when it was last made.
    last_write: Option<(String, u32, Instant)>,
}

impl Writer {
    async fn read(&self) -> anyhow::Result<Option<DynamicObject>> {
        Ok(self.handle.read().await?.filter(|object| {
            let hook = object.annotations().get(HELM_HOOK);
            hook.is_none_or(|hook| hook == "pre-upgrade")
        }))
    }

    pub(super) async fn write(
        &mut self,
        live: &Live,
        desired: &Desired,
        trust: &Trust,
        policy: &WritePolicy,
        owner: Option<&Owner>,
    ) -> anyhow::Result<()> {
        let (phase, found) = (self.phase, live.0[self.phase].as_ref());
        let is_stale = policy.holds_lease && !live.is_current(phase, desired);
        if found.is_none() && (!is_stale || policy.is_glass_broken) {
            return Ok(());
        }
        let metadata = found.map(|found| &found.metadata);
        // This write brings another pass, which fills the object.
        if let Some(owner) = owner
            && owner
                .own(&self.handle, self.blank.clone(), metadata)
                .await?
        {
            return Ok(());
        }
        let mut object = found.cloned().unwrap_or_else(|| {
            let mut object = self.blank.clone();
            (object.annotations_mut()).insert(CREATED.into(), "true".into());
            object
        });
        let before = entries_of(&object.data).to_vec();
        let refused = object.annotations().get(REFUSED).cloned();
        let mut rewrite = is_stale || policy.holds_lease && refused.is_some();
        let mut entries = before.clone();
        if rewrite {
            let unloaded: Vec<_> = desired.unloaded.iter().map(String::as_str).collect();
            let mut wanted = teams::entries_of(&before, &unloaded);
            wanted.extend_from_slice(&desired.entries[phase]);
            if wanted.is_empty() && object.annotations().contains_key(CREATED) {
                return self.delete(object).await;
            }
            let (accepted, refusal) = self.accepted(&object, wanted).await?;
            // Asking again has changed nothing.
            rewrite = is_stale || refusal != refused;
            if rewrite {
                entries = accepted;
                let annotations = object.annotations_mut();
                annotations.insert(APPLIED.into(), desired.hash(phase));
                annotations
                    .entry(NO_ENFORCER.into())
                    .or_insert("true".into());
                annotations.remove(REFUSED);
                if let Some(cause) = refusal {
                    tracing::error!(
                        cause,
                        "a team's routes are not registered as they are written"
                    );
                    annotations.insert(REFUSED.into(), cause);
                }
            }
        }
        trust.apply(&mut entries, &live.cas(), &policy.unneeded_cas);
        if !rewrite && entries == before {
            return Ok(());
        }
        // Only these show that a write is a repeat, since the API server and other managers add to entries.
        let bundles: Vec<_> = entries
            .iter()
            .map(|e| &e["clientConfig"]["caBundle"])
            .collect();
        let content = json!([object.uid(), object.annotations().get(APPLIED), bundles]);
        let count = entries.len();
        object.data["webhooks"] = entries.into();
        self.save(&object, digest(content.to_string())).await?;
        let (kind, name) = (KINDS[phase], &self.handle.name);
        if rewrite {
            tracing::info!(kind, name, entries = count, "applied the registration");
        } else {
            tracing::info!(kind, name, "updated the caBundle");
        }
        Ok(())
    }

    /// The entries without those of teams that the API server refuses in a dry run, and why it does.
    async fn accepted(
        &self,
        object: &DynamicObject,
        wanted: Vec<Value>,
    ) -> anyhow::Result<(Vec<Value>, Option<String>)> {
        let refusal_of = |entries: Vec<Value>| async move {
            let tried = object.clone().data(json!({"webhooks": entries}));
            match self.handle.write(&tried, Write::DryRun).await {
                Ok(()) => Ok(None),
                Err(error) => api::refusal(&error)
                    .map(|why| Some(why.to_owned()))
                    .ok_or(error),
            }
        };
        let has_teams = wanted.iter().any(|entry| teams::team_of(entry).is_some());
        if has_teams
            && refusal_of(wanted.clone()).await?.is_some()
            && let Some((entries, refusals)) =
                teams::accepted(&wanted, entries_of(&object.data), refusal_of).await?
        {
            let refusal = shortened(&refusals.join("; "), MAX_REFUSED_CHARS);
            return Ok((entries, Some(refusal).filter(|text| !text.is_empty())));
        }
        Ok((wanted, None))
    }

    async fn save(&mut self, object: &DynamicObject, content: String) -> anyhow::Result<()> {
        let repeats = match &self.last_write {
            Some((last, repeats, at)) if *last == content && at.elapsed() < PAUSE_AFTER_REPEATS => {
                *repeats
            }
            _ => 0,
        };
        if repeats >= MAX_REPEATS {
            bail!(
                "something keeps undoing changes to the {}, so it is left alone for {} minutes",
                self.handle,
                PAUSE_AFTER_REPEATS.as_secs() / 60
            );
        }
        self.handle.write(object, Write::Stored).await?;
        self.last_write = Some((content, repeats + 1, Instant::now()));
        Ok(())
    }

    async fn delete(&self, object: DynamicObject) -> anyhow::Result<()> {
        let (kind, name) = (KINDS[self.phase], &self.handle.name);
        let unchanged = Preconditions {
            resource_version: object.metadata.resource_version,
            uid: object.metadata.uid,
        };
        let deleted = self.handle.delete(unchanged).await;
        self.handle.explain("delete", deleted)?;
        tracing::info!(kind, name, "deleted a registration that no route needs");
        Ok(())
    }
}
