//! Adds the backends, routes and exceptions of included files to those of the main file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::{confine, decode_lists, overlap, policies};
use crate::manifests::Manifest;
use crate::source::{File, Item};
use crate::yaml::Node;
use crate::{
    Backend, Config, Exception, Fault, Include, Problem, Problems, Route, Source, validate,
};

/// The files of one entry of `include`, each with its name. An empty one is `None`.
pub(super) type Documents = Vec<Result<Option<(String, Content)>, Problems>>;

pub(super) enum Content {
    Part(Node),
    /// With a note for each key that appears twice.
    Manifests(Vec<Node>, Vec<Problem>),
}

impl Content {
    /// A List without items counts as an empty file.
    pub(super) fn manifests(objects: Vec<Node>, notes: Vec<Problem>) -> Option<Self> {
        (!objects.is_empty()).then_some(Self::Manifests(objects, notes))
    }
}

/// What one file adds.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Part {
    pub(super) backends: Vec<Backend>,
    pub(super) routes: Vec<Route>,
    pub(super) exceptions: Vec<Exception>,
}

pub(super) struct Merged {
    pub(super) source: Source,
    /// What could not be read or decoded, each with its team.
    pub(super) problems: Vec<(Option<String>, Problem)>,
    /// Whether some of the admin's files are missing, so that a name may belong to a backend in them.
    pub(super) is_partial: bool,
}

/// An error of `documents` says why the files are not at hand.
pub(super) fn merge(
    config: &mut Config,
    main: File,
    mut documents: impl FnMut(&Include) -> Result<Documents, String>,
) -> Merged {
    let own = Part {
        backends: std::mem::take(&mut config.backends),
        routes: std::mem::take(&mut config.routes),
        exceptions: std::mem::take(&mut config.exceptions),
    };
    let base = Path::new(&main.name).with_file_name("");
    let mut written = vec![(main, own)];
    let (mut problems, mut is_partial) = (Vec::new(), false);
    let (mut faults, mut unread, mut unmatched) = (Vec::new(), Vec::new(), Vec::new());
    let (mut objects, mut notes) = (Vec::new(), Vec::new());
    for (index, include) in config.include.iter().enumerate() {
        let place = format!("include[{index}].files");
        let reached = overlap::reached_team(include, &config.include, &base);
        let reached = reached.filter(|_| include.name.is_none());
        if let Some(team) = reached {
            let message =
                format!("this could take a file of team {team} as the admin's; narrow it");
            faults.push(Fault::new(&place, message));
        }
        let is_sound = reached.is_none() && validate::is_sound(include);
        let found = if is_sound {
            documents(include)
        } else {
            Err(String::new())
        };
        match &found {
            Err(why) => unread.push((index, Fault::new(place, why))),
            Ok(found) if found.is_empty() => {
                unmatched.push(Fault::new(place, "no file matches, so this adds no policy"));
            }
            Ok(_) => {}
        }
        let is_unread = found.is_err();
        let (decoded, undecoded) =
            decode(include, found.unwrap_or_default(), &mut objects, &mut notes);
        if include.shadow_of.is_some() && !decoded.is_empty() {
            let message = format!(
                "is for manifests, which {} does not hold; a backend has its own `shadowOf`",
                decoded[0].0.name
            );
            faults.push(Fault::new(format!("include[{index}].shadowOf"), message));
        }
        is_partial |= include.name.is_none() && (is_unread || !undecoded.is_empty());
        // Without one of its files, what a team's others name would look unknown.
        if include.name.is_none() || undecoded.is_empty() {
            written.extend(decoded);
        }
        problems.extend(undecoded.into_iter().map(|one| (include.name.clone(), one)));
    }

    let (files, parts): (Vec<_>, Vec<_>) = written.into_iter().unzip();
    // Mutators run in the order of `backends`, and the admin's have the last word.
    let mut parts: Vec<_> = parts.into_iter().enumerate().collect();
    parts.sort_by_key(|(file, _)| files[*file].team.is_none());
    let mut items: HashMap<_, Vec<_>> = HashMap::new();
    for (file, part) in parts {
        let mut record = |list, length| {
            let origins = (0..length).map(|index| Item::Written(file, index));
            items.entry(list).or_default().extend(origins);
        };
        record("backends", part.backends.len());
        record("routes", part.routes.len());
        record("exceptions", part.exceptions.len());
        config.backends.extend(part.backends);
        config.routes.extend(part.routes);
        config.exceptions.extend(part.exceptions);
    }
    let mut source = Source {
        files,
        items,
        unread,
        without_effect: unmatched,
        notes,
        layers: Vec::new(),
    };
    let refused = policies::add(&objects, is_partial, config, &mut source);
    is_partial |= !refused.is_empty();
    problems.extend(refused.into_iter().map(|one| (None, one)));
    problems.extend(source.blame(faults).0);
    Merged {
        source,
        problems,
        is_partial,
    }
}

/// Manifests go to `objects`, since a binding and its policy may lie under different entries.
fn decode(
    include: &Include,
    documents: Documents,
    objects: &mut Vec<Arc<Manifest>>,
    notes: &mut Vec<Problem>,
) -> (Vec<(File, Part)>, Vec<Problem>) {
    let (mut decoded, mut problems) = (Vec::new(), Vec::new());
    let team = include.team().map(Arc::new);
    for document in documents.into_iter().filter_map(Result::transpose) {
        let (name, document) = match document {
            Ok((name, Content::Part(document))) => (name, document),
            Ok((name, Content::Manifests(nodes, repeated_keys))) => {
                let shadow_of = include.shadow_of.as_deref();
                objects.extend(
                    nodes
                        .into_iter()
                        .map(|node| Manifest::new(&name, node, shadow_of)),
                );
                notes.extend(repeated_keys);
                continue;
            }
            Err(unread) => {
                problems.extend(unread.0);
                continue;
            }
        };
        let (part, undecoded) = decode_lists::<Part>(&document, &name);
        problems.extend(undecoded);
        let Some(mut part) = part else { continue };
        match &team {
            Some(team) => confine::adopt(&mut part, team),
            None => {
                let directory = Path::new(&name).parent().unwrap_or(Path::new(""));
                for backend in &mut part.backends {
                    backend.resolve_paths(directory);
                }
            }
        }
        let file = File {
            name,
            team: include.name.clone(),
            document,
        };
        decoded.push((file, part));
    }
    if team.is_some() {
        problems.extend(confine::excess(&decoded));
    }
    (decoded, problems)
}
