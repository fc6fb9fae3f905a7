//! Keeps the registration, and a shared certificate, in the cluster.
//!
//! Every replica makes the same pass: read, work out what is missing, and write it on condition
//! that nobody has written since. No replica leads, so any of them can stop at any moment.

mod certificate;
mod changes;
mod lease;
mod secret;
mod store;
mod trust;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Config;
use anyhow::Context;
use kube::api::PostParams;
use tokio::time::{sleep, timeout};

use self::changes::Changes;
use self::lease::{Coordinator, Standing};
use self::secret::SharedCertificate;
use self::trust::Trust;
use self::webhooks::{Wanted, Webhooks};
use crate::cluster::Cluster;
use crate::server::{Life, ServingTls};
use crate::snapshot::{Snapshot, Snapshots};

const PASS_AT_REST: Duration = Duration::from_secs(30);
const PASS_WHILE_WAITING: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PASS: Duration = Duration::from_secs(20);

/// The names of the objects that are kept.
#[derive(Clone, PartialEq)]
struct Place {
    /// Of both webhook configurations and of the Lease.
    name: String,
    namespace: String,
    /// `None` with certificate files.
    secret: Option<String>,
}

impl Place {
    fn of(config: &Config, client: &kube::Client) -> Option<Self> {
        let registration = &config.registration;
        let service = registration.service.as_ref();
        registration.manage.then(|| Self {
            name: registration.name.clone(),
            namespace: (service.map_or(client.default_namespace(), |s| &s.namespace)).to_owned(),
            secret: (config.server.tls.cert_file.is_none()).then(|| registration.secret_name()),
        })
    }
}

pub(crate) async fn run(
    cluster: Arc<Cluster>,
    mut snapshots: Snapshots,
    tls: Arc<ServingTls>,
    life: Life,
) {
    let mut kept: Option<Manager> = None;
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        let client = cluster.client();
        let place = client.and_then(|client| Place::of(&snapshot.config, client));
        let old = kept.take_if(|manager| Some(&manager.place) != place.as_ref());
        if let Some(Manager { place: old, .. }) = old
            && place.as_ref().is_none_or(|place| place.name != old.name)
        {
            tracing::warn!(
                registration = old.name,
                "no longer managing this registration; it stays until it is deleted"
            );
        }
        let turn = async {
            let Some((client, place)) = client.zip(place) else {
                return std::future::pending().await;
            };
            let manager = kept.get_or_insert_with(|| Manager::new(client, place, &tls));
            manager.pass_and_wait(&snapshot, &life).await;
        };
        tokio::select! {
            () = Box::pin(turn) => {}
            Ok(()) = snapshots.changed() => {}
        }
    }
}

struct Manager {
    place: Place,
    changes: Changes,
    webhooks: Webhooks,
    coordinator: Coordinator,
    certificate: Option<SharedCertificate>,
    /// The last that could be read, so that a broken file does not cost this replica its CA.
    trust: Option<Trust>,
    /// What the last pass logged.
    failures: Vec<String>,
}

impl Manager {
    fn new(client: &kube::Client, place: Place, tls: &Arc<ServingTls>) -> Self {
        let secret = place.secret.as_deref();
        Self {
            changes: Changes::watch(client, &place),
            webhooks: Webhooks::new(client, &place.name),
            coordinator: Coordinator::new(client, &place),
            certificate: secret
                .map(|name| SharedCertificate::new(client, &place.namespace, name, tls.clone())),
            trust: None,
            failures: Vec::new(),
            place,
        }
    }

    async fn pass_and_wait(&mut self, snapshot: &Snapshot, life: &Life) {
        let config = &snapshot.config;
        let ready = life.ready.is_cancelled();
        let files = changes::of_files(config);
        let serving = ready && !life.draining.is_cancelled();
        let errors = timeout(LONGEST_PASS, self.pass(snapshot, serving)).await;
        let errors = errors.unwrap_or_else(|_| {
            self.coordinator.forget_questions();
            vec![anyhow::anyhow!("the API server did not answer in time")]
        });
        let certificate = self.certificate.as_ref();
        let waiting = !errors.is_empty()
            || self.coordinator.is_waiting()
            || certificate.is_some_and(SharedCertificate::is_waiting);
        let pause = if waiting {
            PASS_WHILE_WAITING
        } else {
            PASS_AT_REST.min(config.registration.certificate.lifetime.0 / 10)
        };
        self.report(&errors);
        sleep(SHORTEST_PAUSE).await;
        tokio::select! {
            () = sleep(pause) => {}
            () = self.changes.next() => {}
            () = files => {}
            () = life.ready.cancelled(), if !ready => {}
        }
    }

    /// A step that fails holds up only what depends on it.
    async fn pass(&mut self, snapshot: &Snapshot, serving: bool) -> Vec<anyhow::Error> {
        let config = &snapshot.config;
        let mut errors = Vec::new();
        // Read before the Lease, so that a write by a replica that has just lost it conflicts.
        let live = self.webhooks.read().await;
        let live = live.map_err(|error| errors.push(error)).ok();
        let fresh = match &mut self.certificate {
            Some(certificate) => {
                errors.extend(certificate.keep(config, live.as_ref()).await.err());
                certificate.trust()
            }
            None => Trust::from_files(config).map_err(|e| errors.push(e)).ok(),
        };
        self.trust = fresh.or(self.trust.take());
        if let Some((live, trust)) = live.as_ref().zip(self.trust.as_ref()) {
            let wanted = Wanted::new(snapshot);
            let agreed = self.coordinator.agree(&wanted, live, trust, serving).await;
            // Adding a CA needs nobody's agreement.
            let standing = agreed.unwrap_or_else(|error| {
                errors.push(error);
                Standing::default()
            });
            errors.extend(self.webhooks.write(live, &wanted, trust, &standing).await);
        } else {
            self.coordinator.forget_questions();
        }
        if let Some(certificate) = &mut self.certificate {
            errors.extend(certificate.serve(config).err());
        }
        errors
    }

    fn report(&mut self, errors: &[anyhow::Error]) {
        let failures = errors.iter().filter(|error| !is_lost_race(error));
        let failures: Vec<_> = failures.map(describe).collect();
        for cause in failures.iter().filter(|f| !self.failures.contains(f)) {
            tracing::warn!(cause, "can't keep the registration; trying again");
        }
        self.failures = failures;
    }
}

/// Another replica wrote first, and the next pass starts from what it wrote.
fn is_lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}

fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => format!("{error}: {}", status.message),
        _ => format!("{error:#}"),
    }
}

/// Creates an object that has no `resourceVersion`, and otherwise replaces exactly that version.
async fn save<K>(api: &kube::Api<K>, kind: &str, object: &K) -> anyhow::Result<()>
where
    K: kube::Resource + Clone + std::fmt::Debug + serde::Serialize + serde::de::DeserializeOwned,
{
    let params = PostParams {
        field_manager: Some("admission-gateway".into()),
        ..PostParams::default()
    };
    let name = object.meta().name.as_deref().unwrap_or_default();
    let saved = match object.meta().resource_version {
        Some(_) => api.replace(name, &params, object).await,
        None => api.create(&params, object).await,
    };
    saved.with_context(|| format!("can't write the {kind} {name}"))?;
    Ok(())
}

/// Names some content, in 16 hexadecimal digits.
fn digest(content: impl AsRef<[u8]>) -> String {
    blake3::hash(content.as_ref()).to_hex()[..16].to_owned()
}
