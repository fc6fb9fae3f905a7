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
        let mut webhooks = Vec::new();
        for origin in configuration.webhooks(unwanted) {
            let webhook = origin.decode(unwanted).map_err(Problems)?;
            if !webhook.is_gateways() && !webhook.matcher(&mut Vec::new()).rules.is_empty() {
                let url = connection::url(origin, &webhook.client_config)
                    .map_err(|one| Problems(vec![one]))?;
                let condition = parking::condition(gateway, &source, url.as_str());
                webhooks.push(json!({"name": webhook.name, "matchConditions": [condition]}));
            }
        }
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
