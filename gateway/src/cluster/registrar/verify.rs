//! Looks at an installation from outside, and changes nothing.

use std::collections::BTreeMap;

use admission_gateway_config::Config;
use anyhow::{Context, bail, ensure};
use tokio::sync::watch;

use super::api::{Names, describe};
use super::last_good::{LastGood, OwnConfigMap};
use super::reachability::unreachable;
use super::webhooks::{Desired, Webhooks};
use crate::cluster::manifest::CONFIG_KEY;
use crate::engine::plan::Plan;
use crate::engine::snapshot::Checked;

/// Returns the whole configuration if replicas run `content`, have registered it, and answer the API server.
///
/// `with_included` is given the files that they last loaded. It returns the whole configuration, and
/// whether they loaded what it includes.
pub(crate) async fn verify(
    client: &kube::Client,
    config: &Config,
    content: &[u8],
    config_map: &str,
    with_included: impl Fn(&BTreeMap<String, String>) -> anyhow::Result<(Checked, bool)>,
) -> Result<Config, String> {
    let verified = async {
        let names = Names::of(config, client).context("registration.manage is off")?;
        let own = OwnConfigMap {
            name: config_map.to_owned(),
            good: watch::channel(None).1,
        };
        let last_good = LastGood::new(client, &names.namespace, own);
        let copy = last_good.read().await?;
        let webhooks = Webhooks::new(client, &names.registration);
        let live = webhooks.read().await?;
        if live.has_own_entry() {
            ensure!(
                last_good.check_reachability(&copy).await?,
                unreachable(config)
            );
        }
        let stored = copy.data.unwrap_or_default();
        let (whole, has_included) = with_included(&stored)?;
        let plan = Plan::new(&whole.config);
        let guarded = Some((&*names.namespace, config_map));
        let desired = Desired::new(&whole.config, &plan, &whole.unloaded, "", guarded);
        if let Some(drift) = live.drift(&desired) {
            webhooks.rehearse(&desired).await?;
            bail!(drift);
        }
        let loaded = stored.get(CONFIG_KEY);
        ensure!(
            has_included && loaded.is_some_and(|loaded| loaded.as_bytes() == content),
            "no replica has loaded this configuration; their logs have the cause"
        );
        Ok(whole.config)
    };
    verified.await.map_err(|error| describe(&error))
}
