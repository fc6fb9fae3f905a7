//! A configuration, compiled once. A request reads one snapshot from start to finish.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use admission_gateway_config::{
    Action, Config, Fault, Include, IncludedFile, Loaded, Overrides, Problems, ReadIncluded,
    Rejected, Route, Source, Values,
};
use tokio::sync::watch;

use crate::engine::caller::{Caller, CelPolicy, compile_all};
use crate::engine::memory::Memory;
use crate::engine::plan::Plan;
use crate::engine::routing::Router;
use crate::engine::teams;
use crate::record::{Exceptions, RouteId};

/// The files of each entry of `include`, under its [`key`].
pub(crate) type Included = BTreeMap<String, Vec<IncludedFile>>;

pub(crate) fn key(include: &Include) -> String {
    format!(
        "{}:{}",
        include.name.as_deref().unwrap_or_default(),
        include.files
    )
}

/// The teams whose files could not be loaded, each with the first reason.
pub(crate) type Unloaded = BTreeMap<String, String>;

/// A configuration that is valid in every way that can be told without its certificates and tokens.
pub(crate) struct Checked {
    pub(crate) config: Config,
    pub(crate) source: Source,
    pub(crate) router: Router,
    pub(crate) exceptions: Exceptions,
    /// Those of the `cel` backends, in order. While they live, nothing is compiled a second time.
    pub(crate) policies: Vec<CelPolicy>,
    pub(crate) included: Arc<Included>,
    pub(crate) unloaded: Unloaded,
    /// Of the file's bytes and the text of those that it includes, in 16 hexadecimal digits.
    pub(crate) hash: String,
}

/// Everything that deciding a review needs.
pub(crate) struct Snapshot {
    pub(crate) config: Arc<Config>,
    pub(crate) router: Router,
    pub(crate) exceptions: Arc<Exceptions>,
    pub(crate) plan: Plan,
    /// In configuration order.
    pub(crate) callers: Vec<Arc<Caller>>,
    pub(crate) included: Arc<Included>,
    /// These have stand-ins in `config`.
    pub(crate) unloaded: Unloaded,
    pub(crate) hash: Arc<str>,
    /// The same for all snapshots of a process.
    pub(crate) memory: Arc<Memory>,
    /// For each caller, a hash of the TLS files that it was made with.
    pub(crate) credentials: Vec<blake3::Hash>,
}

/// The configuration in force, for whatever must follow reloads.
pub(crate) type Snapshots = watch::Receiver<Arc<Snapshot>>;

impl Snapshot {
    /// The routes that a call names.
    pub(crate) fn routes<'a>(&'a self, names: &'a [RouteId]) -> impl Iterator<Item = &'a Route> {
        let routes = self.config.routes.iter();
        routes.filter(|route| names.iter().any(|name| **name == *route.name))
    }

    /// Whether all of them refuse a bad template, so that nobody can make a ReplicaSet or a Job of one.
    pub(crate) fn are_gates(&self, names: &[RouteId]) -> bool {
        self.routes(names)
            .all(|route| route.workloads == Some(Action::Deny))
    }
}

impl Checked {
    /// Leaves out what the file includes.
    pub(crate) fn parse(
        path: &Path,
        content: &[u8],
        overrides: &Overrides,
    ) -> Result<Self, Problems> {
        Ok(Self::parse_including(
            path,
            content,
            overrides,
            &mut |_| None,
        )?)
    }

    pub(crate) fn parse_including(
        path: &Path,
        content: &[u8],
        overrides: &Overrides,
        read: ReadIncluded<'_>,
    ) -> Result<Self, Rejected> {
        let mut included = Included::new();
        let mut record = |include: &Include| {
            let files = read(include)?;
            Some(files.inspect(|files| _ = included.insert(key(include), files.clone())))
        };
        let checked = Self::compile(content, |more| {
            Loaded::parse_including(path, content, overrides, &mut record, more)
        })?;
        // Names are left out, so that the hash is the same in a checkout and in a Pod.
        let mut hasher = blake3::Hasher::new();
        hasher.update(content);
        for (key, files) in &included {
            for file in files {
                hasher.update(key.as_bytes());
                hasher.update(blake3::hash(file.text.as_bytes()).as_bytes());
            }
        }
        Ok(Self {
            hash: short(hasher.finalize()),
            included: Arc::new(included),
            ..checked
        })
    }

    /// The configuration that the chart makes of Helm values. It writes the file anew, so the hash means nothing.
    pub(crate) fn parse_values(
        values: &Values,
        is_left_out: impl Fn(&Include) -> bool,
    ) -> Result<Self, Rejected> {
        Self::compile(&[], |more| Loaded::parse_values(values, is_left_out, more))
    }

    /// Why the files of the admin's, or else of the teams, are not at hand.
    pub(crate) fn unread(&self, of_teams: bool) -> Rejected {
        let unread = self
            .source
            .unread
            .iter()
            .map(|(index, why)| (&self.config.include[*index].name, why));
        let unread = unread.filter(|(team, _)| team.is_some() == of_teams);
        let located = unread.flat_map(|(team, why)| {
            self.source
                .locate([why.clone()])
                .0
                .into_iter()
                .map(|one| (team.clone(), one))
        });
        Rejected(located.collect())
    }

    /// `load` gets the checks that only the engine can make, so that one run reports all faults.
    fn compile<E: From<Problems>>(
        content: &[u8],
        load: impl FnOnce(&mut dyn FnMut(&Config) -> Vec<Fault>) -> Result<Loaded, E>,
    ) -> Result<Self, E> {
        let (mut router, mut exceptions, mut policies) = (None, None, Vec::new());
        let Loaded { mut config, source } = load(&mut |config| {
            let excess = teams::expressions::excess(config);
            if !excess.is_empty() {
                return excess;
            }
            let compiled = [
                Router::compile(config).map(|compiled| router = Some(compiled)),
                Exceptions::compile(&config.exceptions).map(|compiled| exceptions = Some(compiled)),
                compile_all(config).map(|compiled| policies = compiled),
            ];
            compiled
                .into_iter()
                .filter_map(Result::err)
                .flatten()
                .collect()
        })?;
        let missing = || source.locate([Fault::new("routes", "not compiled")]);
        let (router, exceptions) = router.zip(exceptions).ok_or_else(missing)?;
        // Nobody can follow the advice to write `dedicated: true` into a manifest.
        if config.backends.iter().any(|one| one.is_from_manifest) {
            let unconverted = Plan::new(&config).unconverted(&config).into_iter();
            for position in Vec::from_iter(unconverted.map(|found| found.backend)) {
                let backend = &mut config.backends[position];
                backend.dedicated |= backend.is_from_manifest;
            }
        }
        Ok(Self {
            router,
            exceptions,
            policies,
            included: Arc::default(),
            unloaded: Unloaded::new(),
            hash: short(blake3::hash(content)),
            config,
            source,
        })
    }
}

fn short(hash: blake3::Hash) -> String {
    hash.to_hex()[..16].to_owned()
}
