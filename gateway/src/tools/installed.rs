//! The configuration of the gateway that the chart has installed, read from the cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use admission_gateway_config::{Include, IncludedFile, Overrides, Problems, Service};
use anyhow::{Context, ensure};
use serde_json::Value;

use super::api;
use crate::cluster::manifest::CONFIG_KEY;
use crate::engine::json::{items, members, text};
use crate::engine::snapshot::{Checked, Included, key};
use crate::load::last_good::{self, IncludedCopy};
use crate::load::lenient::{InvalidTeams, Lenient};

const MOUNT: &str = "/etc/admission-gateway/config";

/// By their paths from the configuration's directory.
type Files = BTreeMap<PathBuf, String>;

pub(crate) struct Installed {
    /// The names and data of the last good copy, which replicas run, and of the chart's ConfigMap. It is never empty.
    versions: Vec<(String, Value)>,
    /// The files of the chart's `directories`, or why they can't be had.
    mounted: Result<Files, String>,
}

impl Installed {
    pub(crate) async fn read(client: &kube::Client, gateway: &Service) -> anyhow::Result<Self> {
        let (
            Service {
                namespace, name, ..
            },
            mut versions,
        ) = (gateway, Vec::new());
        for name in [format!("{name}-last-good"), name.clone()] {
            let data = config_map(client, namespace, &name).await?;
            versions.extend(
                data[CONFIG_KEY]
                    .is_string()
                    .then(|| (format!("{namespace}/{name}"), data)),
            );
        }
        ensure!(
            !versions.is_empty(),
            "no gateway {namespace}/{name} is installed; name another with --gateway, or give --config or --values"
        );
        let mounted = mounted(client, gateway)
            .await
            .map_err(|error| format!("{error:#}"));
        Ok(Self { versions, mounted })
    }

    /// The configuration in force.
    pub(crate) fn load(&self) -> Result<(Checked, InvalidTeams), Problems> {
        self.load_version(&self.versions[0])
    }

    /// Whether the chart has one that replicas have not taken up.
    pub(crate) fn has_newer(&self) -> bool {
        (self.versions.iter()).any(|one| one.1[CONFIG_KEY] != self.versions[0].1[CONFIG_KEY])
    }

    /// The backends that some replica may have, if they can all be told.
    pub(crate) fn backends(&self) -> Option<Vec<String>> {
        let loaded = Vec::from_iter(self.versions.iter().flat_map(|one| self.load_version(one)));
        loaded.iter().find(|(_, invalid)| invalid.is_empty())?;
        let backends = loaded.into_iter().flat_map(|(mut checked, _)| {
            for (team, problem) in &checked.unloaded {
                checked.config.add_stand_in(team, problem);
            }
            checked.config.backends
        });
        Some(backends.map(|backend| backend.name).collect())
    }

    fn load_version(
        &self,
        (name, data): &(String, Value),
    ) -> Result<(Checked, InvalidTeams), Problems> {
        let kept = IncludedCopy::parse(text(&data[last_good::FILE]).as_bytes()).included;
        let read = |include: &Include| {
            if let Some(files) = kept.get(&key(include)) {
                return Ok(files.clone());
            }
            let unread = |why: &str| {
                Problems::of_file(
                    &include.files,
                    None,
                    format!("can't read these files: {why}"),
                )
            };
            let mut files = match &self.mounted {
                _ if include.files.starts_with('/') => return Err(unread("they are in a volume")),
                _ if !include.files.trim_start_matches("./").contains('/') => Files::new(),
                mounted => mounted.clone().map_err(|why| unread(&why))?,
            };
            files.extend(in_directory(Path::new(""), data));
            files.retain(|path, _| include.matches(path) && path != Path::new(CONFIG_KEY));
            let file = |(path, text): (PathBuf, _)| IncludedFile {
                file: path.display().to_string(),
                text,
            };
            Ok(files.into_iter().map(file).collect())
        };
        let lenient = Lenient {
            path: &Path::new(name).join(CONFIG_KEY),
            content: text(&data[CONFIG_KEY]).as_bytes(),
            overrides: &Overrides {
                is_last_good: true,
                ..Overrides::default()
            },
            last_good: &Included::new(),
        };
        let (mut checked, invalid) = lenient.load(read, Ok)?;
        for connection in checked
            .config
            .backends
            .iter_mut()
            .flat_map(|one| one.connections_mut())
        {
            let key = connection
                .ca_file
                .as_ref()
                .and_then(|path| path.strip_prefix(name).ok()?.to_str());
            if let Some(pem) = key.and_then(|key| data[key].as_str()) {
                (connection.ca_file, connection.ca_bundle) = (None, Some(pem.into()));
            }
        }
        Ok((checked, invalid))
    }
}

/// Its data, which is null if it does not exist.
async fn config_map(client: &kube::Client, namespace: &str, name: &str) -> anyhow::Result<Value> {
    let path = api::member(&api::collection("", "v1", "configmaps", namespace), name);
    match api::get::<Value>(client, &path).await {
        Err(error) if api::is_not_found(&error) => Ok(Value::Null),
        found => Ok(found
            .with_context(|| format!("can't read the ConfigMap {namespace}/{name}"))?["data"]
            .take()),
    }
}

async fn mounted(client: &kube::Client, gateway: &Service) -> anyhow::Result<Files> {
    let deployments = api::collection("apps", "v1", "deployments", &gateway.namespace);
    let deployment: Value = api::get(client, &api::member(&deployments, &gateway.name)).await?;
    let (pod, mut files) = (&deployment["spec"]["template"]["spec"], Files::new());
    for mount in items(&pod["containers"][0]["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
        if let Ok(directory) = Path::new(text(&mount["mountPath"])).strip_prefix(MOUNT)
            && let Some(name) = volume.and_then(|volume| volume["configMap"]["name"].as_str())
            && directory != Path::new("")
        {
            files.extend(in_directory(
                directory,
                &config_map(client, &gateway.namespace, name).await?,
            ));
        }
    }
    Ok(files)
}

fn in_directory(directory: &Path, data: &Value) -> impl Iterator<Item = (PathBuf, String)> {
    members(data).map(|(key, content)| (directory.join(key), text(content).into()))
}
