//! Points from a configuration back into the files that it was made of.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::manifests::Origin;
use crate::yaml::Node;
use crate::{Fault, Problem, Problems};

/// The files of a configuration as they were written.
#[derive(Debug)]
pub struct Source {
    /// The main file comes first.
    pub(crate) files: Vec<File>,
    /// For each list that several files add to, where each item is from.
    pub(crate) items: HashMap<&'static str, Vec<Item>>,
    /// The files of Helm values, if the main file was merged from these.
    pub(crate) layers: Vec<String>,
    /// The entries of `include` whose files were out of reach, each with its position.
    pub unread: Vec<(usize, Fault)>,
    /// Those that match no file, and the parts of manifests that have no effect.
    pub without_effect: Vec<Fault>,
    /// What is worth a word about the manifests.
    pub notes: Vec<Problem>,
}

#[derive(Debug)]
pub(crate) enum Item {
    /// The number of its file, and its index in that file's list.
    Written(usize, usize),
    Translated(Arc<Origin>),
}

#[derive(Debug)]
pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) team: Option<String>,
    pub(crate) document: Node,
}

impl File {
    /// Gives a fault of this file its position.
    pub(crate) fn locate(&self, Fault { place, message }: Fault) -> Problem {
        Problem {
            file: self.name.clone(),
            position: Some(self.document.locate(&place)),
            place,
            message,
        }
    }
}

/// Why a configuration is invalid: each problem, and the team whose files are to blame if one's are.
#[derive(Debug)]
pub struct Rejected(pub Vec<(Option<String>, Problem)>);

impl From<Problems> for Rejected {
    fn from(problems: Problems) -> Self {
        Self(problems.0.into_iter().map(|one| (None, one)).collect())
    }
}

impl From<Rejected> for Problems {
    fn from(rejected: Rejected) -> Self {
        Self(rejected.0.into_iter().map(|(_, one)| one).collect())
    }
}

impl Rejected {
    pub(crate) fn sorted(mut self) -> Self {
        (self.0).sort_by(|(_, a), (_, b)| (&a.file, a.position).cmp(&(&b.file, b.position)));
        // A policy's fault is found once for each of its bindings.
        let mut seen = HashSet::new();
        self.0
            .retain(|(_, problem)| seen.insert(problem.to_string()));
        self
    }
}

impl Source {
    /// Gives each fault its file and position, and sorts them by these.
    pub fn locate(&self, faults: impl IntoIterator<Item = Fault>) -> Problems {
        self.blame(faults).into()
    }

    /// Locates the faults, and names the team whose file holds each.
    pub fn blame(&self, faults: impl IntoIterator<Item = Fault>) -> Rejected {
        let located = faults
            .into_iter()
            .map(|fault| match self.item_at(&fault.place) {
                Some((Item::Translated(origin), _, rest)) => (
                    None,
                    origin.problem(rest.trim_start_matches('.'), &fault.message),
                ),
                Some((&Item::Written(file, index), list, rest)) => {
                    let (file, place) = (&self.files[file], format!("{list}[{index}]{rest}"));
                    (
                        file.team.clone(),
                        file.locate(Fault::new(place, &fault.message)),
                    )
                }
                None => (None, self.files[0].locate(fault)),
            });
        let mut located = Vec::from_iter(located);
        (located.iter_mut()).for_each(|(_, problem)| problem.name_layer(&self.layers));
        Rejected(located).sorted()
    }

    /// The item of a merged list that a place lies in, the name of that list, and the rest of the place.
    fn item_at<'a>(&self, place: &'a str) -> Option<(&Item, &'a str, &'a str)> {
        let (list, rest) = place.split_once('[')?;
        let (index, rest) = rest.split_once(']')?;
        Some((
            self.items.get(list)?.get(index.parse::<usize>().ok()?)?,
            list,
            rest,
        ))
    }
}
