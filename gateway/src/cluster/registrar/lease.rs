//! The Lease through which replicas agree. It is written only while they disagree.

mod agreement;
#[cfg(test)]
mod tests;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use self::agreement::{LeaseState, Replica};
use super::api::{Handle, Names, Write};
use super::trust::Trust;
use super::webhooks::{Desired, KINDS, Live, WritePolicy};

const SUPERSEDED: &str = "admission-gateway.internal/superseded";
const REGISTERED: &str = "admission-gateway.internal/registered";
const MARK: &str = "admission-gateway.internal/mark";
const QUESTIONS: &str = "admission-gateway.internal/questions";

pub(super) struct Coordinator {
    lease: Handle<Lease>,
    replica: Replica,
    /// The kinds that the Lease last listed and its mark, in case it is deleted along with the registration.
    registered: (Vec<String>, String),
    was_deleted: bool,
}

impl Coordinator {
    pub(super) fn new(client: &kube::Client, names: &Names) -> Self {
        Self {
            lease: Handle::namespaced(client, &names.namespace, &names.registration),
            replica: Replica::default(),
            registered: Default::default(),
            was_deleted: false,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.replica.is_asking() || self.was_deleted
    }

    /// While the API server can't be reached, an unanswered question proves nothing.
    pub(super) fn forget_questions(&mut self) {
        self.replica.forget_questions();
    }

    pub(super) async fn agree(
        &mut self,
        desired: &Desired,
        live: &Live,
        trust: &Trust,
        serving: bool,
        mark: Option<&str>,
    ) -> anyhow::Result<WritePolicy> {
        self.replica.set_configuration(&desired.id);
        let found = self.lease.read().await;
        let found = found.inspect_err(|_| self.forget_questions())?;
        let mut lease = found.unwrap_or_default();
        let before = read(&lease);
        let mut state = before.clone();
        if state.holder.is_empty() {
            (state.registered, state.mark) = self.registered.clone();
        }

        // The chart has been applied again since those were registered.
        if mark.is_some_and(|mark| mark != state.mark)
            && !(0..2).all(|p| live.has(p) || !desired.needs(p))
        {
            state.registered.clear();
        }
        // Putting one object back ends a break glass for both, since the routes may now need only one.
        if live.has_new_object() {
            let exists = |kind: &String| (0..2).any(|p| kind == KINDS[p] && live.has(p));
            state.registered.retain(exists);
        }
        let is_deleted = |phase: usize| {
            !live.has(phase) && state.registered.iter().any(|kind| kind == KINDS[phase])
        };
        let deleted = is_deleted(0) || is_deleted(1);
        let has_changes = (0..2).any(|p| !live.is_current(p, desired) && (live.has(p) || !deleted));
        let other_cas = live.cas().into_iter().filter(|ca| !trust.needs(ca));
        let other_cas: Vec<_> = other_cas.map(|ca| ca.id()).collect();

        state.close_questions_except(&other_cas);
        let mut turn = self.replica.turn(&mut state);
        let holds_lease = serving && turn.claim(has_changes);
        let unneeded_cas = (other_cas.into_iter())
            .filter(|ca| !trust.is_injected() && turn.nobody_needs(ca))
            .collect();
        if holds_lease && !deleted {
            let kinds = (0..2).filter(|&phase| live.has(phase) && desired.needs(phase));
            state.registered = kinds.map(|phase| KINDS[phase].to_owned()).collect();
            state.mark = mark.unwrap_or_default().into();
        }

        if state != before {
            lease.metadata.name = Some(self.lease.name.clone());
            write(&state, &mut lease);
            self.lease.write(&lease, Write::Stored).await?;
        }
        self.replica.saved(serving);
        self.registered = (state.registered, state.mark);
        if !std::mem::replace(&mut self.was_deleted, deleted) && deleted {
            tracing::warn!(
                registration = self.lease.name,
                "the registration was deleted, so requests are not checked; to restore it, \
                 install again or apply the output of `admission-gateway registration`"
            );
        }
        Ok(WritePolicy {
            holds_lease,
            is_glass_broken: deleted,
            unneeded_cas,
        })
    }
}

fn read(lease: &Lease) -> LeaseState {
    let text = |key: &str| lease.annotations().get(key).cloned().unwrap_or_default();
    let list = |key| text(key).split_whitespace().map(String::from).collect();
    let holder = lease.spec.as_ref().and_then(|s| s.holder_identity.clone());
    LeaseState {
        holder: holder.unwrap_or_default(),
        superseded: list(SUPERSEDED),
        registered: list(REGISTERED),
        mark: text(MARK),
        questions: list(QUESTIONS),
    }
}

fn write(state: &LeaseState, lease: &mut Lease) {
    lease.spec.get_or_insert_default().holder_identity = Some(state.holder.clone());
    lease.annotations_mut().extend([
        (SUPERSEDED.into(), state.superseded.join(" ")),
        (REGISTERED.into(), state.registered.join(" ")),
        (QUESTIONS.into(), state.questions.join(" ")),
        (MARK.into(), state.mark.clone()),
    ]);
}
