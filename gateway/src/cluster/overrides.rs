//! The overrides in force, read from a ConfigMap that neither the chart nor Git owns.
//!
//! It is polled: one small read needs only `get` on one name, and unlike a watch it can't go
//! silent unnoticed.

pub(crate) mod editor;
pub(crate) mod stored;

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::Review;
use admission_gateway_config::{Action, Config};
use arc_swap::ArcSwap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use self::stored::Stored;
use super::Cluster;
use crate::engine::snapshot::{Snapshot, Snapshots};
use crate::record::Override;

const READ_EVERY: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);
const FORBIDDEN: u16 = 403;

pub(crate) struct OverrideStore {
    /// These are in force where no cluster keeps overrides.
    fixed: Arc<[Override]>,
    state: ArcSwap<State>,
    was_read: SetOnce<()>,
}

#[derive(Default)]
pub(crate) struct State {
    /// `None` when `registration.manage` is off.
    place: Option<Place>,
    /// The last that were read. Some may have ended since.
    overrides: Arc<[Override]>,
    /// Why the ConfigMap can't be read, or why entries of it are ignored.
    pub(crate) problems: Vec<String>,
}

/// Where the ConfigMap is.
#[derive(Clone, PartialEq)]
struct Place {
    namespace: String,
    name: String,
}

impl Place {
    fn of(config: &Config, client: &kube::Client) -> Option<Self> {
        let registration = &config.registration;
        let (namespace, gateway) = match &registration.service {
            Some(service) => (&*service.namespace, &service.name),
            None => (client.default_namespace(), &registration.name),
        };
        registration.manage.then(|| Self {
            namespace: namespace.to_owned(),
            name: stored::config_map_name(gateway),
        })
    }

    fn is_written_by(&self, review: &Review) -> bool {
        review.name == self.name
            && review.namespace == self.namespace
            && review.resource.resource == "configmaps"
            && review.resource.group.is_empty()
    }
}

impl State {
    fn holding(fixed: &Arc<[Override]>) -> Self {
        Self {
            overrides: fixed.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn is_managed(&self) -> bool {
        self.place.is_some()
    }

    pub(crate) fn in_force(&self) -> impl Iterator<Item = &Override> {
        let now = Timestamp::now();
        self.overrides.iter().filter(move |one| now < one.until)
    }
}

impl OverrideStore {
    pub(crate) fn new(fixed: Vec<Override>) -> Self {
        let fixed = Arc::<[_]>::from(fixed);
        Self {
            state: ArcSwap::from_pointee(State::holding(&fixed)),
            fixed,
            was_read: SetOnce::new(),
        }
    }

    pub(crate) fn state(&self) -> Arc<State> {
        self.state.load_full()
    }

    /// Returns once the overrides are known, or it is known that this gateway can have none.
    pub(crate) async fn was_read(&self) {
        self.was_read.wait().await;
    }

    /// The overrides for one review. A write of the overrides themselves is only audited, so that
    /// a backend can't block its own off switch where the gateway's namespace is not exempt.
    pub(crate) fn for_review(
        &self,
        review: &Review,
        snapshot: &Snapshot,
    ) -> Option<Arc<[Override]>> {
        let state = self.state.load();
        let (place, overrides) = (state.place.as_ref(), &state.overrides);
        if !place.is_some_and(|place| place.is_written_by(review)) {
            return (!overrides.is_empty()).then(|| overrides.clone());
        }
        let audited = snapshot.callers.iter().map(|caller| Override {
            backend: caller.name.clone(),
            action: Some(Action::Audit),
            until: Timestamp::MAX,
            reason: String::new(),
            by: None,
        });
        Some(overrides.iter().cloned().chain(audited).collect())
    }

    pub(crate) async fn follow(self: Arc<Self>, cluster: Arc<Cluster>, mut snapshots: Snapshots) {
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let client = cluster.client();
            let place = client.and_then(|client| Place::of(&snapshot.config, client));
            let (state, is_settled) = match client.zip(place) {
                Some((client, place)) => self.read(client, place, &snapshot.config).await,
                None => (State::holding(&self.fixed), true),
            };
            drop(snapshot);
            log_changes(&self.state(), &state);
            self.state.store(Arc::new(state));
            if is_settled {
                self.was_read.set(()).ok();
            }
            tokio::select! {
                () = sleep(READ_EVERY) => {}
                Ok(()) = snapshots.changed() => {}
            }
        }
    }

    /// The next state, and whether the API server gave an answer that waiting would not change.
    async fn read(&self, client: &kube::Client, place: Place, config: &Config) -> (State, bool) {
        let api = Api::<ConfigMap>::namespaced(client.clone(), &place.namespace);
        let (cause, is_forbidden) = match timeout(TIMEOUT, api.get_opt(&place.name)).await {
            Ok(Ok(found)) => {
                let backends: Vec<_> = config.backends.iter().map(|one| &*one.name).collect();
                let stored = Stored::read(found, Some(&backends), Timestamp::now());
                let state = State {
                    place: Some(place),
                    overrides: stored.overrides.into(),
                    problems: stored.problems,
                };
                return (state, true);
            }
            Ok(Err(kube::Error::Api(status))) => (status.message, status.code == FORBIDDEN),
            Ok(Err(error)) => (super::explain(error).to_string(), false),
            Err(_) => ("the API server did not answer in time".into(), false),
        };
        let state = State {
            problems: vec![format!("can't read the ConfigMap {}: {cause}", place.name)],
            overrides: self.state().in_force().cloned().collect(),
            place: Some(place),
        };
        (state, is_forbidden)
    }
}

fn log_changes(old: &State, new: &State) {
    for one in (new.overrides.iter()).filter(|one| !old.overrides.contains(one)) {
        tracing::warn!(
            backend = &*one.backend,
            action = one.action_name(),
            until = %one.until,
            reason = one.reason,
            by = one.by,
            "an override is in force"
        );
    }
    for one in old.overrides.iter() {
        if !new.overrides.iter().any(|kept| kept.backend == one.backend) {
            tracing::info!(backend = &*one.backend, "an override has ended");
        }
    }
    for problem in (new.problems.iter()).filter(|one| !old.problems.contains(one)) {
        tracing::error!(problem, "an override may not be applied");
    }
}
