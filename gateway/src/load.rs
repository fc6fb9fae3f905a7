//! Turns a configuration file, and the files that it names, into a snapshot for the engine.

pub(crate) mod included;
pub(crate) mod last_good;
pub(crate) mod lenient;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use admission_gateway_backends::Client;
use admission_gateway_config::{
    Backend, ByteSize, Fault, IncludedFile, Overrides, Problems, Rejected, Team, yaml,
};
use serde_json::json;

use crate::engine::caller::Caller;
use crate::engine::memory::Memory;
use crate::engine::plan::Plan;
use crate::engine::routing::Router;
use crate::engine::snapshot::{Checked, Snapshot};
use crate::files::{digest_files, read_file};

/// An invalid file is an error that holds [`Problems`].
pub(crate) fn checked(path: &Path) -> anyhow::Result<Checked> {
    Ok(parse(path, &read_file(path)?)?)
}

/// The content of the file at `path`, with the files that it includes.
pub(crate) fn parse(path: &Path, content: &[u8]) -> Result<Checked, Problems> {
    let read = &mut |include: &_| Some(included::read(path, include));
    Ok(Checked::parse_including(
        path,
        content,
        &Overrides::default(),
        read,
    )?)
}

/// A team's file alone, as it is confined once it is included.
pub(crate) fn parse_team(
    path: &Path,
    content: &[u8],
    namespaces: &[String],
) -> Result<Checked, Problems> {
    let file = path.display().to_string();
    if content.len() > Team::MAX_BYTES {
        let most = ByteSize(Team::MAX_BYTES);
        return Err(Problems::of_file(
            &file,
            None,
            format!("a team's files may hold {most}B"),
        ));
    }
    let text = yaml::text(content).map_err(|(at, why)| Problems::of_file(&file, at, why))?;
    // A team that writes its own name before its backends' has told it.
    let document = yaml::documents(&file, content)?
        .pop()
        .map(|one| one.to_json())
        .unwrap_or_default();
    let prefix = document["backends"][0]["name"]
        .as_str()
        .and_then(|name| name.split_once('.'));
    let name = prefix.map_or("team", |(team, _)| team);
    let main = json!({"backends": [], "routes": [], "include": [{"name": name, "files": "team/*.yaml", "namespaces": namespaces}]});
    let files = vec![IncludedFile { file, text }];
    let (source, read) = (Path::new("--team-namespaces"), &mut |_: &_| {
        Some(Ok(files.clone()))
    });
    Ok(Checked::parse_including(
        source,
        main.to_string().as_bytes(),
        &Overrides::default(),
        read,
    )?)
}

/// Reads the backends' certificate and token files. A backend that is as it was in `previous`
/// keeps its cache, connections and breaker.
pub(crate) fn snapshot(
    checked: Checked,
    previous: Option<&Snapshot>,
) -> Result<Arc<Snapshot>, Problems> {
    Ok(connect(checked, previous)?)
}

/// This is [`snapshot`] with an error that tells whose backends are at fault.
pub(crate) fn connect(
    checked: Checked,
    previous: Option<&Snapshot>,
) -> Result<Arc<Snapshot>, Rejected> {
    let Checked {
        mut config,
        source,
        mut router,
        exceptions,
        policies: _still_compiled,
        included,
        unloaded,
        hash,
    } = checked;
    if !unloaded.is_empty() {
        for (team, problem) in &unloaded {
            config.add_stand_in(team, problem);
        }
        router = Router::compile(&config).map_err(|faults| source.blame(faults))?;
    }
    let kept: HashMap<_, _> = previous
        .iter()
        .flat_map(|previous| previous.callers.iter().zip(&previous.credentials))
        .map(|(caller, credentials)| (&*caller.name, (caller, credentials)))
        .collect();
    let credentials: Vec<_> = config.backends.iter().map(credentials).collect();
    let memory = previous.map_or_else(
        || Memory::new(&config.server.limits),
        |previous| previous.memory.clone(),
    );
    let (mut callers, mut faults) = (Vec::new(), Vec::new());
    for (index, backend) in config.backends.iter().enumerate() {
        let unchanged = kept.get(&*backend.name).filter(|(caller, before)| {
            *caller.settings == *backend && **before == credentials[index]
        });
        match unchanged {
            Some((caller, _)) => callers.push(Arc::clone(caller)),
            None => match Caller::new(backend, &memory) {
                Ok(caller) => callers.push(Arc::new(caller)),
                Err(fault) => faults.push(in_backend(index, fault)),
            },
        }
    }
    if !faults.is_empty() {
        return Err(source.blame(faults));
    }
    let teams = config.include.iter().filter_map(|one| one.name.as_deref());
    memory.set_teams(&Vec::from_iter(teams));
    Ok(Arc::new(Snapshot {
        plan: Plan::new(&config),
        config: config.into(),
        router,
        exceptions: exceptions.into(),
        callers,
        included,
        unloaded,
        hash: hash.into(),
        memory,
        credentials,
    }))
}

/// Finds what else would keep a team's backends from serving. They name no files, so this works anywhere.
pub(crate) fn check_teams_clients(checked: Checked) -> Result<Checked, Problems> {
    let backends = checked.config.backends.iter().enumerate();
    let faults = backends
        .filter(|(_, backend)| backend.team.is_some() && backend.connection().is_some())
        .filter_map(|(index, backend)| Some(in_backend(index, Client::new(backend).err()?)));
    let problems = checked.source.locate(faults);
    problems.0.is_empty().then_some(checked).ok_or(problems)
}

fn in_backend(index: usize, Fault { place, message }: Fault) -> Fault {
    Fault::new(format!("backends[{index}].{place}"), message)
}

/// Whether a backend's CA or client certificate has changed on disk.
pub(crate) fn has_stale_credentials(snapshot: &Snapshot) -> bool {
    let now = snapshot.config.backends.iter().map(credentials);
    !now.eq(snapshot.credentials.iter().copied())
}

/// The content of a backend's TLS files. Its token file is followed by the client itself.
fn credentials(backend: &Backend) -> blake3::Hash {
    let connection = backend.connection().into_iter();
    digest_files(connection.flat_map(|(_, c)| [&c.ca_file, &c.cert_file, &c.key_file]))
}

#[cfg(test)]
mod tests;
