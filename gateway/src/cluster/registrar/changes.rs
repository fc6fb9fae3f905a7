//! What brings on the next pass.

use std::time::Duration;

use admission_gateway_config::Config;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::api::Names;
use crate::cluster::changes::Changes;
use crate::files::digest_files;

/// This is shorter than the reloader's interval, so a new CA is published before its certificate is served.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn of_objects(client: &Client, names: &Names) -> Changes {
    let (name, namespace) = (&names.registration, &names.namespace);
    let mut changes = Changes::default();
    changes.add::<MutatingWebhookConfiguration>(Api::all(client.clone()), name);
    changes.add::<ValidatingWebhookConfiguration>(Api::all(client.clone()), name);
    changes.add::<Lease>(Api::namespaced(client.clone(), namespace), name);
    if let Some(secret) = &names.secret {
        changes.add::<Secret>(Api::namespaced(client.clone(), namespace), secret);
    }
    changes
}

/// Ends once `registration.caFile` differs from what it is at this call.
pub(super) fn of_ca_file(config: &Config) -> impl Future<Output = ()> {
    let file = &config.registration.ca_file;
    let content = move || block_in_place(|| digest_files([file]));
    let before = file.is_some().then(content);
    async move {
        let Some(before) = before else {
            return std::future::pending().await;
        };
        while content() == before {
            sleep(POLL_INTERVAL).await;
        }
    }
}
