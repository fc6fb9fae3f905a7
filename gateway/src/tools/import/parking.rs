//! The patches that park webhooks.

use admission_gateway_config::builtin::ADMISSION_GROUP;
use admission_gateway_config::{Problems, Service};
use serde_json::json;

use super::{Imported, Manifests, Notes, connection, managers};
use crate::cluster::parking;

/// A strategic merge patch for each configuration.
pub(crate) fn patches(manifests: &Manifests, gateway: &Service) -> anyhow::Result<Imported> {
    let (mut patches, mut notes) = (Vec::new(), Vec::new());
    let unwanted = &mut Notes::default();
    for configuration in manifests.in_order(unwanted) {
        let obstacle = managers::why_not_parked(configuration);
        let source = configuration.source().filter(|_| obstacle.is_none());
        notes.extend(obstacle);
        let Some(source) = source else { continue };
        let mut urls = Vec::new();
        for origin in configuration.webhooks(unwanted) {
            let webhook = origin.decode(unwanted).map_err(Problems)?;
            if webhook.is_gateways() || webhook.matcher(&mut Vec::new()).rules.is_empty() {
                continue;
            }
            let to = connection::of(origin, &webhook.client_config, &mut Vec::new());
            let to = to.map_err(|one| Problems(vec![one]))?;
            match to.url.filter(|_| to.ca_bundle_from.is_some()) {
                Some(url) => urls.push((webhook.name, url)),
                None => notes.push(format!(
                    "{} needs no parking, since nothing renews its CA; delete it instead",
                    webhook.name
                )),
            }
        }
        let webhooks = Vec::from_iter(urls.iter().map(|(name, url)| {
            let count = urls.iter().filter(|other| other.1 == *url).count();
            json!({"name": name, "matchConditions": [parking::condition(gateway, &source, url, count)]})
        }));
        if !webhooks.is_empty() {
            let (version, metadata) = (
                format!("{ADMISSION_GROUP}/v1"),
                json!({"name": configuration.name()}),
            );
            let patch = json!({"apiVersion": version, "kind": configuration.kind(), "metadata": metadata, "webhooks": webhooks});
            patches.push(serde_saphyr::to_string(&patch)?);
        }
    }
    anyhow::ensure!(
        !patches.is_empty(),
        notes.pop().unwrap_or("found no webhook to park".into())
    );
    let yaml = patches.join("---\n");
    Ok(Imported { yaml, notes })
}
