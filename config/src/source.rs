//! Points from a configuration back into the files that it was made of.

use std::collections::HashMap;

use crate::yaml::Node;
use crate::{Fault, Problem, Problems};

/// The files of a configuration as they were written.
#[derive(Debug)]
pub struct Source {
    /// The main file comes first.
    pub(crate) files: Vec<File>,
    /// For each list that several files add to, each item's file and its index there.
    pub(crate) items: HashMap<&'static str, Vec<(usize, usize)>>,
    /// The entries of `include` whose files were out of reach.
    pub unread: Vec<Fault>,
    /// Those that match no file.
    pub unmatched: Vec<Fault>,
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
        let located = faults.into_iter().map(|Fault { place, message }| {
            let (file, place) = self.as_written(&place).unwrap_or((&self.files[0], place));
            (file.team.clone(), file.locate(Fault { place, message }))
        });
        Rejected(located.collect()).sorted()
    }

    /// The file that a place in a merged list lies in, and what the place is there.
    fn as_written(&self, place: &str) -> Option<(&File, String)> {
        let (list, rest) = place.split_once('[')?;
        let (index, rest) = rest.split_once(']')?;
        let (file, index) = *self.items.get(list)?.get(index.parse::<usize>().ok()?)?;
        Some((&self.files[file], format!("{list}[{index}]{rest}")))
    }
}
