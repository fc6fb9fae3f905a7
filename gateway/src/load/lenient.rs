//! Loads a configuration so that a team's invalid file fails alone.

use std::collections::BTreeMap;
use std::path::Path;

use admission_gateway_config::{Include, IncludedFile, Overrides, Problems, Rejected};

use crate::engine::snapshot::{Checked, Included, key};

/// Why each team's files were left out, by the team's name.
pub(crate) type InvalidTeams = BTreeMap<String, Problems>;

pub(crate) struct Lenient<'a> {
    pub(crate) path: &'a Path,
    pub(crate) content: &'a [u8],
    pub(crate) overrides: &'a Overrides,
    /// What takes the place of a team's invalid files.
    pub(crate) last_good: &'a Included,
}

impl Lenient<'_> {
    /// `finish` may find faults of its own. Only those in the admin's files are an error.
    pub(crate) fn load<T>(
        &self,
        read: impl Fn(&Include) -> Result<Vec<IncludedFile>, Problems>,
        mut finish: impl FnMut(Checked) -> Result<T, Rejected>,
    ) -> Result<(T, InvalidTeams), Problems> {
        let (mut invalid, mut failures) = (InvalidTeams::new(), BTreeMap::<String, u32>::new());
        loop {
            let mut files = |include: &Include| {
                Some(
                    match include.name.as_ref().and_then(|team| failures.get(team)) {
                        None => read(include),
                        Some(1) => Ok(self
                            .last_good
                            .get(&key(include))
                            .cloned()
                            .unwrap_or_default()),
                        // Its last good files need something that the admin allows no longer.
                        Some(_) => Ok(Vec::new()),
                    },
                )
            };
            let loaded =
                Checked::parse_including(self.path, self.content, self.overrides, &mut files)
                    .and_then(&mut finish);
            let Rejected(problems) = match loaded {
                Ok(loaded) => return Ok((loaded, invalid)),
                Err(rejected) => rejected,
            };
            let mut by_team: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (team, problem) in problems {
                by_team.entry(team).or_default().push(problem);
            }
            // The admin's problems sort first. A team without files has none, so this loop ends.
            for (team, problems) in by_team {
                let Some(team) = team else {
                    return Err(Problems(problems));
                };
                *failures.entry(team.clone()).or_default() += 1;
                invalid.entry(team).or_insert(Problems(problems));
            }
        }
    }
}
