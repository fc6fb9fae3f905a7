//! Arguments that the offline commands share: the configuration and the time.

use std::path::{Path, PathBuf};

use admission_gateway_config::{IncludedFile, Overrides, Service, Values, yaml};
use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;

use super::output;
use crate::engine::json::{members, text};
use crate::engine::snapshot::{Checked, Included};
use crate::files::read_file;
use crate::load::included;
use crate::load::lenient::{self, InvalidTeams, Lenient};
use crate::tools::installed::Installed;
use crate::tools::manifests::documents::{is_for_other_tools, is_yaml_or_json};
use crate::tools::manifests::live;
use crate::tools::review::offline::parse_time;

#[derive(clap::Args)]
pub(super) struct Configuration {
    /// The configuration file
    #[arg(
        long,
        short = 'c',
        value_name = "FILE",
        env = "ADMISSION_GATEWAY_CONFIG",
        required_unless_present = "values"
    )]
    config: Option<PathBuf>,
    /// Instead, Helm values, a Flux HelmRelease or an Argo CD Application; later ones win
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The files of a directory that the chart fills from a ConfigMap; may be repeated
    #[arg(long, value_name = "NAME=PATH", requires = "values", value_parser = directory)]
    directory: Vec<(PathBuf, PathBuf)>,
    /// The release's namespace [default: the one that --values names, or admission-gateway]
    #[arg(long, value_name = "NAME", requires = "values", value_parser = super::scan::namespace)]
    release_namespace: Option<String>,
}

fn directory(written: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    let (name, path) = written
        .split_once('=')
        .ok_or("expected NAME=PATH, as in teams/shop=./shop")?;
    Ok((Path::new(name).components().collect(), path.into()))
}

/// For the `--config` of a command that can do with the installed gateway's.
pub(super) fn or_installed(config: clap::Arg) -> clap::Arg {
    (config.required_unless_present(clap::builder::Resettable::Reset))
        .help("The configuration file [default: that of the installed gateway]")
}

impl Configuration {
    pub(super) fn is_given(&self) -> bool {
        !self.files().is_empty()
    }

    /// As [`Self::load_from`], or the installed gateway's if none is given.
    pub(super) async fn load_or_installed(
        &self,
        cluster: impl Future<Output = anyhow::Result<&kube::Client>>,
        gateway: &Service,
    ) -> anyhow::Result<(Checked, InvalidTeams)> {
        if self.is_given() {
            return self.load_from(cluster).await;
        }
        let installed = Installed::read(cluster.await?, gateway).await?;
        if installed.has_newer() {
            output::note("the chart has a newer configuration, which is not in force");
        }
        Ok(noting_gaps(installed.load()?))
    }

    /// The last of several.
    pub(super) fn path(&self) -> &Path {
        self.files().last().map_or(Path::new(""), |path| path)
    }

    pub(super) fn files(&self) -> &[PathBuf] {
        if self.is_values() {
            &self.values
        } else {
            self.config.as_slice()
        }
    }

    /// Whether it is Helm values.
    pub(super) fn is_values(&self) -> bool {
        !self.values.is_empty()
    }

    /// Values that are invalid are an error that holds `Problems`.
    pub(super) fn values(&self) -> anyhow::Result<Values> {
        let read = |path: &PathBuf| anyhow::Ok((path.display().to_string(), read_file(path)?));
        let mut values = Values::merge(
            &self
                .values
                .iter()
                .map(read)
                .collect::<Result<Vec<_>, _>>()?,
        )?;
        values.namespace = self.release_namespace.clone().unwrap_or(values.namespace);
        for (name, path) in &self.directory {
            let known = Vec::from_iter(values.config_maps().map(|(directory, _)| directory));
            ensure!(
                name.is_absolute() || known.contains(&&**name),
                "--directory: the values' `directories` fill no directory {name:?} from a ConfigMap, only {known:?}"
            );
            let files =
                files_in(path).with_context(|| format!("--directory: {}", path.display()))?;
            let earlier = values.supplied.insert(name.clone(), Ok(files));
            ensure!(earlier.is_none(), "--directory: {name:?} is given twice");
        }
        Ok(values)
    }

    /// A team's invalid file costs only that team's namespaces, where a stand-in fails every request.
    pub(super) fn load(&self) -> anyhow::Result<(Checked, InvalidTeams)> {
        if self.is_values() {
            return Ok(noting_gaps(lenient::load_values(&self.values()?)?));
        }
        let (path, content) = (self.path(), &read_file(self.path())?);
        let lenient = Lenient {
            path,
            content,
            overrides: &Overrides::default(),
            last_good: &Included::new(),
        };
        Ok(noting_gaps(
            lenient.load(|include| included::read(path, include), Ok)?,
        ))
    }

    /// The same, with the directories that no flag supplies read from the cluster.
    pub(super) async fn load_from(
        &self,
        cluster: impl Future<Output = anyhow::Result<&kube::Client>>,
    ) -> anyhow::Result<(Checked, InvalidTeams)> {
        if !self.is_values() {
            return self.load();
        }
        let mut values = self.values()?;
        let wanted = values
            .config_maps()
            .filter(|(directory, _)| !values.supplied.contains_key(*directory));
        let wanted =
            Vec::from_iter(wanted.map(|(directory, name)| (directory.to_owned(), name.to_owned())));
        if !wanted.is_empty() {
            let client = cluster.await?;
            for (directory, name) in wanted {
                let data = live::config_map(client, &values.namespace, &name).await?;
                let file = |(key, content): (&String, &serde_json::Value)| IncludedFile {
                    file: directory.join(key).display().to_string(),
                    text: text(content).into(),
                };
                let files = data.map(|data| members(&data).map(file).collect());
                values.supplied.insert(directory, files);
            }
        }
        Ok(noting_gaps(lenient::load_values(&values)?))
    }
}

/// The text files that a ConfigMap would be made of. It has no folders.
fn files_in(directory: &Path) -> anyhow::Result<Vec<IncludedFile>> {
    let (mut files, mut has_folders) = (Vec::new(), false);
    for entry in std::fs::read_dir(directory)? {
        let path = entry?.path();
        has_folders |= path.is_dir();
        if path.is_file() && !is_for_other_tools(&path) {
            let file = path.display().to_string();
            match yaml::text(&read_file(&path)?) {
                Ok(text) => files.push(IncludedFile { file, text }),
                Err((_, why)) if is_yaml_or_json(&path) => {
                    return Err(anyhow!("{file}: {why}"));
                }
                Err(_) => {}
            }
        }
    }
    let has_policy = files
        .iter()
        .any(|one| is_yaml_or_json(Path::new(&one.file)));
    ensure!(
        has_policy || !has_folders,
        "it holds only folders; name the one with the files"
    );
    Ok(files)
}

fn noting_gaps(loaded: (Checked, InvalidTeams)) -> (Checked, InvalidTeams) {
    let source = &loaded.0.source;
    source
        .locate(source.without_effect.clone())
        .0
        .iter()
        .for_each(output::note);
    loaded
}

#[derive(clap::Args)]
pub(super) struct Clock {
    /// Decide as at this time, such as 2027-01-24 or 2027-01-24T12:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    now: Option<Timestamp>,
}

impl Clock {
    pub(super) fn now(&self) -> Timestamp {
        self.now.unwrap_or_else(Timestamp::now)
    }
}
