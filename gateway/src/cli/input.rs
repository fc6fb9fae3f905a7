//! Arguments that the offline commands share: the configuration and the time.

use std::path::{Path, PathBuf};

use admission_gateway_config::{Overrides, Problems};
use jiff::Timestamp;

use super::output;
use crate::engine::snapshot::{Checked, Included};
use crate::files::read_file;
use crate::load::lenient::{self, InvalidTeams, Lenient};
use crate::load::{self, included};
use crate::tools::review::offline::parse_time;

/// The namespace that the manual installs the chart in.
pub(super) const RELEASE_NAMESPACE: &str = "admission-gateway";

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
    /// Helm values, instead: use the configuration that the chart makes of them
    #[arg(long, value_name = "FILE")]
    values: Option<PathBuf>,
}

impl Configuration {
    pub(super) fn path(&self) -> &Path {
        let path = self.values.as_deref().or(self.config.as_deref());
        path.unwrap_or(Path::new(""))
    }

    /// Whether it is Helm values.
    pub(super) fn is_values(&self) -> bool {
        self.values.is_some()
    }

    /// The inner error is that of a file which could be read. Values are for a release in `namespace`.
    pub(super) fn parse(&self, namespace: &str) -> anyhow::Result<Result<Checked, Problems>> {
        let (path, content) = (self.path(), read_file(self.path())?);
        Ok(match self.values {
            Some(_) => {
                Checked::parse_values(path, &content, namespace, |_| false).map_err(Into::into)
            }
            None => load::parse(path, &content),
        })
    }

    pub(super) fn load(&self) -> anyhow::Result<Checked> {
        Ok(noting_gaps(self.parse(RELEASE_NAMESPACE)??))
    }

    /// A team's invalid file costs only that team's namespaces, where a stand-in fails every request.
    pub(super) fn load_valid_teams(&self) -> anyhow::Result<(Checked, InvalidTeams)> {
        let (path, content) = (self.path(), &read_file(self.path())?);
        let lenient = Lenient {
            path,
            content,
            overrides: &Overrides::default(),
            last_good: &Included::new(),
        };
        let (checked, invalid) = match self.is_values() {
            true => lenient::load_values(path, content, RELEASE_NAMESPACE)?,
            false => lenient.load(|include| included::read(path, include), Ok)?,
        };
        Ok((noting_gaps(checked), invalid))
    }
}

fn noting_gaps(checked: Checked) -> Checked {
    let source = &checked.source;
    let notes = source.locate(source.unread.iter().chain(&source.without_effect).cloned());
    notes.0.iter().for_each(output::note);
    checked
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
