//! What is wrong with a file, and where.

use std::fmt;

use serde::Serialize;

/// A line and a column, both counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    /// The line.
    pub line: u64,
    /// The column, in characters.
    pub column: u64,
    /// In a document that was merged from several files, the number of its own, from 1. Otherwise 0.
    #[serde(skip)]
    pub(crate) layer: usize,
}

impl Position {
    pub(crate) fn new(line: u64, column: u64) -> Self {
        let layer = 0;
        Self {
            line,
            column,
            layer,
        }
    }
}

/// Something to say about one value of a document, before its position is looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// The path to the value, such as `routes[0].backends[1]`.
    pub place: String,
    /// The cause, and the remedy if one is known.
    pub message: String,
}

impl Fault {
    /// A fault of the value at `place`.
    pub fn new(place: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            place: place.into(),
            message: message.to_string(),
        }
    }
}

/// A fault with its file and position.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The file as the user named it.
    pub file: String,
    /// Absent when the file as a whole is at fault.
    #[serde(flatten)]
    pub position: Option<Position>,
    /// The path to the value, or empty.
    pub place: String,
    /// The cause.
    pub message: String,
}

impl Problem {
    /// Names the file that its position lies in, among those that were merged.
    pub(crate) fn name_layer(&mut self, layers: &[String]) {
        let layer = self
            .position
            .and_then(|position| position.layer.checked_sub(1));
        if let Some(file) = layer.and_then(|layer| layers.get(layer)) {
            self.file.clone_from(file);
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(Position { line, column, .. }) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        if !self.place.is_empty() {
            write!(f, ": {}", self.place)?;
        }
        write!(f, ": {}", self.message)
    }
}

/// Every problem found in one reading, one per line when printed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// A single problem that belongs to no particular value.
    pub fn of_file(file: &str, position: Option<Position>, message: impl fmt::Display) -> Self {
        Self(vec![Problem {
            file: file.to_owned(),
            position,
            place: String::new(),
            message: message.to_string(),
        }])
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Problems {}

/// The candidate that `written` most likely stands for, if any is close.
pub fn did_you_mean<'a>(
    written: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let written = fold(written);
    let tolerance = (written.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .map(|candidate| (fold(candidate), candidate))
        .filter(|(folded, _)| folded.len().abs_diff(written.len()) <= tolerance)
        .map(|(folded, candidate)| (strsim::osa_distance(&written, &folded), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}
