//! The Lease through which replicas agree. It is written only while they differ.

mod agreement;
#[cfg(test)]
mod tests;

use anyhow::Context;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};

use self::agreement::{Record, Replica};
use super::Place;
use super::certificate::Certificate;
use super::trust::Trust;
use super::webhooks::{KINDS, Live, Wanted};

const SUPERSEDED: &str = "admission-gateway.internal/superseded";
const REGISTERED: &str = "admission-gateway.internal/registered";
const QUESTIONS: &str = "admission-gateway.internal/questions";

/// What this replica may do to the registration in one pass.
#[derive(Default)]
pub(super) struct Standing {
    /// Its configuration is the one to register.
    pub(super) decides: bool,
    /// Nobody has deleted the registration.
    pub(super) may_create: bool,
    /// The ids of CAs that no replica needs.
    pub(super) unneeded_cas: Vec<String>,
}

pub(super) struct Coordinator {
    api: Api<Lease>,
    name: String,
    replica: Replica,
    /// As last read, for when the Lease is deleted along with the registration.
    registered: Vec<String>,
    was_deleted: bool,
}

impl Coordinator {
    pub(super) fn new(client: &kube::Client, place: &Place) -> Self {
        Self {
            api: Api::namespaced(client.clone(), &place.namespace),
            name: place.name.clone(),
            replica: Replica::default(),
            registered: Vec::new(),
            was_deleted: false,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.replica.is_asking()
    }

    /// Silence proves nothing while the API server is out of reach.
    pub(super) fn forget_questions(&mut self) {
        self.replica.forget_questions();
    }

    pub(super) async fn agree(
        &mut self,
        wanted: &Wanted,
        live: &Live,
        trust: &Trust,
        serving: bool,
    ) -> anyhow::Result<Standing> {
        self.replica.runs(&wanted.id);
        let found = self.api.get_opt(&self.name).await;
        let found = found.inspect_err(|_| self.forget_questions());
        let found = found.with_context(|| format!("can't read the Lease {}", self.name))?;
        let mut lease = found.unwrap_or_default();
        let before = read(&lease);
        let mut record = before.clone();
        if record.holder.is_empty() {
            record.registered.clone_from(&self.registered);
        }

        // Whoever puts one object back has ended the emergency, even if the routes have changed.
        if live.has_new_object() {
            let exists = |kind: &String| (0..2).any(|p| kind == KINDS[p] && live.has(p));
            record.registered.retain(exists);
        }
        let is_deleted = |phase: usize| {
            !live.has(phase) && record.registered.iter().any(|kind| kind == KINDS[phase])
        };
        let deleted = is_deleted(0) || is_deleted(1);
        let has_changes = (0..2).any(|p| !live.is_current(p, wanted) && (live.has(p) || !deleted));
        let mut others = live.cas();
        others.retain(|ca| !trust.needs(ca));
        let others: Vec<_> = others.iter().map(Certificate::id).collect();

        record.close_questions_except(&others);
        let mut turn = self.replica.turn(&mut record);
        let decides = serving && turn.claim(has_changes);
        let unneeded_cas = (others.into_iter())
            .filter(|ca| !trust.is_injected() && turn.nobody_needs(ca))
            .collect();
        if decides && !deleted {
            let kinds = (0..2).filter(|&phase| live.has(phase) && wanted.needs(phase));
            record.registered = kinds.map(|phase| KINDS[phase].to_owned()).collect();
        }

        if record != before {
            lease.metadata.name = Some(self.name.clone());
            write(&record, &mut lease);
            super::save(&self.api, "Lease", &lease).await?;
        }
        self.replica.saved(serving);
        self.registered = record.registered;
        if !std::mem::replace(&mut self.was_deleted, deleted) && deleted {
            tracing::warn!(
                registration = self.name,
                "the registration was deleted, so requests are not checked; to restore it, \
                 install again or apply the output of `admission-gateway registration`"
            );
        }
        Ok(Standing {
            decides,
            may_create: !deleted,
            unneeded_cas,
        })
    }
}

fn read(lease: &Lease) -> Record {
    let list = |key| {
        let words = lease
            .annotations()
            .get(key)
            .map(|text| text.split_whitespace());
        words.into_iter().flatten().map(String::from).collect()
    };
    let holder = lease.spec.as_ref().and_then(|s| s.holder_identity.clone());
    Record {
        holder: holder.unwrap_or_default(),
        superseded: list(SUPERSEDED),
        registered: list(REGISTERED),
        questions: list(QUESTIONS),
    }
}

fn write(record: &Record, lease: &mut Lease) {
    lease.spec.get_or_insert_default().holder_identity = Some(record.holder.clone());
    for (key, words) in [
        (SUPERSEDED, &record.superseded),
        (REGISTERED, &record.registered),
        (QUESTIONS, &record.questions),
    ] {
        lease.annotations_mut().insert(key.into(), words.join(" "));
    }
}
