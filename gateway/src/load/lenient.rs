//! Loads a configuration so that a team's invalid file fails alone.

use std::collections::BTreeMap;
use std::path::Path;

use admission_gateway_config::{Include, IncludedFile, Overrides, Problems, Rejected, Values};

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

/// Which of a team's files the next try takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    Current,
    LastGood,
    None,
}

impl Lenient<'_> {
    /// `finish` may find faults of its own. Only those in the admin's files are an error.
    pub(crate) fn load<T>(
        &self,
        read: impl Fn(&Include) -> Result<Vec<IncludedFile>, Problems>,
        finish: impl FnMut(Checked) -> Result<T, Rejected>,
    ) -> Result<(T, InvalidTeams), Problems> {
        let parse = |version: &dyn Fn(&Include) -> Version| {
            let mut files = |include: &Include| match version(include) {
                Version::Current => Some(read(include)),
                Version::LastGood => self.last_good_of(include).cloned().map(Ok),
                Version::None => None,
            };
            Checked::parse_including(self.path, self.content, self.overrides, &mut files)
        };
        without_invalid_teams(parse, finish)
    }

    /// A team's files are found by its name, whatever its pattern has become. Those of a renamed
    /// team are found by its pattern.
    fn last_good_of(&self, include: &Include) -> Option<&Vec<IncludedFile>> {
        let of_teams = || {
            let all = self.last_good.iter();
            let all = all.filter_map(|(key, files)| Some((key.split_once(':')?, files)));
            all.filter(|((team, _), _)| !team.is_empty())
        };
        let by_name = of_teams().find(|((team, _), _)| include.name.as_deref() == Some(team));
        let by_pattern = || of_teams().find(|((_, pattern), _)| include.files == *pattern);
        Some(by_name.or_else(by_pattern)?.1)
    }
}

/// Loads Helm values. A team whose files are not at hand is left out like one whose files are invalid.
pub(crate) fn load_values(values: &Values) -> Result<(Checked, InvalidTeams), Problems> {
    let parse = |version: &dyn Fn(&Include) -> Version| {
        let checked = Checked::parse_values(values, |one| version(one) != Version::Current)?;
        let mut unread = checked.unread(false).0;
        let includes = &checked.config.include;
        let is_new = |team: &Option<String>| {
            includes
                .iter()
                .any(|one| one.name == *team && version(one) == Version::Current)
        };
        unread.extend(
            checked
                .unread(true)
                .0
                .into_iter()
                .filter(|(team, _)| is_new(team)),
        );
        match unread.is_empty() {
            true => Ok(checked),
            false => Err(Rejected(unread)),
        }
    };
    without_invalid_teams(parse, Ok)
}

fn without_invalid_teams<T>(
    parse: impl Fn(&dyn Fn(&Include) -> Version) -> Result<Checked, Rejected>,
    mut finish: impl FnMut(Checked) -> Result<T, Rejected>,
) -> Result<(T, InvalidTeams), Problems> {
    let (mut invalid, mut versions) = (InvalidTeams::new(), BTreeMap::<String, Version>::new());
    loop {
        let version = |include: &Include| {
            let chosen = include.name.as_ref().and_then(|team| versions.get(team));
            chosen.copied().unwrap_or(Version::Current)
        };
        let loaded = parse(&version).and_then(|mut checked| {
            note_unloaded(&mut checked, &invalid);
            finish(checked)
        });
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
            // Even its last good files may need something that the admin allows no longer.
            let next = versions.entry(team.clone());
            next.and_modify(|version| *version = Version::None)
                .or_insert(Version::LastGood);
            invalid.entry(team).or_insert(Problems(problems));
        }
    }
}

fn note_unloaded(checked: &mut Checked, invalid: &InvalidTeams) {
    for include in &checked.config.include {
        if let Some((team, problems)) = include
            .name
            .as_ref()
            .and_then(|name| invalid.get_key_value(name))
            && let Some(first) = problems.0.first()
            && !checked.included.contains_key(&key(include))
        {
            checked.unloaded.insert(team.clone(), first.to_string());
        }
    }
}
