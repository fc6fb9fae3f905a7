//! What `import` has to tell, with one line for a remark that holds for many webhooks.

use std::collections::HashMap;
use std::fmt::Display;

/// With more names than this, a line starts with their number and ends with the names.
const MAX_LEADING_NAMES: usize = 3;

#[derive(Default)]
pub(crate) struct Notes {
    /// Each remark, with the webhooks that it is about.
    remarks: Vec<(String, Vec<String>)>,
    positions: HashMap<String, usize>,
}

impl Notes {
    pub(super) fn add(&mut self, remark: impl Display) {
        self.subjects(remark.to_string());
    }

    pub(super) fn about(&mut self, webhook: &str, remark: impl Display) {
        let subjects = self.subjects(remark.to_string());
        if subjects.last().is_none_or(|last| last != webhook) {
            subjects.push(webhook.to_owned());
        }
    }

    fn subjects(&mut self, remark: String) -> &mut Vec<String> {
        let position = self.positions.entry(remark).or_insert_with_key(|remark| {
            self.remarks.push((remark.clone(), Vec::new()));
            self.remarks.len() - 1
        });
        &mut self.remarks[*position].1
    }

    pub(super) fn into_lines(self) -> Vec<String> {
        let line = |(remark, names): (String, Vec<String>)| match names.len() {
            0 => remark,
            1..=MAX_LEADING_NAMES => format!("{}: {remark}", names.join(", ")),
            count => format!("{count} backends: {remark} [{}]", names.join(", ")),
        };
        self.remarks.into_iter().map(line).collect()
    }
}
