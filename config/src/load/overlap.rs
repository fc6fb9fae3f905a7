//! Finds a pattern of the admin's that could take a team's file, which would free it of its limits.
//!
//! Only the patterns count, so no file that a team adds can change the answer.

use std::path::{Component, Path};

use crate::Include;

/// The first team whose files this entry of the admin's could take. `base` is the main file's directory.
pub(super) fn reached_team<'a>(
    admins: &Include,
    all: &'a [Include],
    base: &Path,
) -> Option<&'a str> {
    let own = steps(base, admins);
    let mut teams = all.iter().filter(|other| other.name.is_some());
    teams
        .find(|team| reaches(&own, &steps(base, team)))?
        .name
        .as_deref()
}

fn steps(base: &Path, include: &Include) -> Vec<String> {
    let joined = Path::new(".").join(base).join(&include.files);
    let mut steps = Vec::new();
    for component in std::path::absolute(&joined).unwrap_or(joined).components() {
        match component {
            Component::Normal(step) => steps.push(step.to_string_lossy().into_owned()),
            Component::ParentDir => _ = steps.pop(),
            _ => {}
        }
    }
    steps
}

fn reaches(admins: &[String], teams: &[String]) -> bool {
    let (Some((own_name, own)), Some((name, directory))) =
        (admins.split_last(), teams.split_last())
    else {
        return false;
    };
    for (index, step) in directory.iter().enumerate() {
        match own.get(index) {
            Some(own) if own == "**" => return true,
            Some(own) if may_coincide(own, step) => {}
            _ => return false,
        }
    }
    // Whoever names the team's directory outright means to share it, as the chart's `files` do.
    match own.strip_prefix(directory) {
        Some([]) => may_coincide(own_name, name),
        Some([below, ..]) => below == "**",
        None => true,
    }
}

/// Whether some name could match both. Of patterns, only the fixed starts and ends are compared.
fn may_coincide(a: &str, b: &str) -> bool {
    let ends = |text: &str| {
        let (first, last) = (text.find(['*', '?', '['])?, text.rfind(['*', '?', ']'])?);
        Some((text[..first].to_owned(), text[last + 1..].to_owned()))
    };
    let matches = |pattern, name| glob::Pattern::new(pattern).is_ok_and(|one| one.matches(name));
    match (ends(a), ends(b)) {
        (Some(a), Some(b)) => {
            (a.0.starts_with(&b.0) || b.0.starts_with(&a.0))
                && (a.1.ends_with(&b.1) || b.1.ends_with(&a.1))
        }
        _ => a == b || matches(a, b) || matches(b, a),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reaches_a_team_whatever_files_there_are() {
        for (admins, teams, expected) in [
            ("platform/**/*.yaml", "teams/shop/*.yaml", false),
            ("*.yaml", "teams/shop/*.yaml", false),
            ("teams/*.yaml", "teams/shop/*.yaml", false),
            ("platform/*.yaml", "shop.yaml", false),
            ("admin.yaml", "shop.yaml", false),
            ("admin-*.yaml", "shop-*.yaml", false),
            ("*.yaml", "shop.yaml", true),
            ("admin.yaml", "*.yaml", true),
            ("a*.yaml", "*b.yaml", true),
            ("**/platform*.yml", "teams/shop/*.yaml", true),
            ("teams/*/admin.yml", "teams/shop/*.yaml", true),
            ("teams/shop/**/*.yaml", "teams/shop/*.yaml", true),
            ("../repo/teams/*/*.yaml", "./teams/shop/*.yaml", true),
            ("/repo/teams/shop/a.yaml", "teams/shop/*.yaml", true),
        ] {
            let entry = |name: Option<&str>, files: &str| Include {
                name: name.map(String::from),
                files: files.into(),
                ..Include::default()
            };
            let all = [entry(None, admins), entry(Some("shop"), teams)];
            let reached = reached_team(&all[0], &all, Path::new("/repo"));
            assert_eq!(reached.is_some(), expected, "{admins} and {teams}");
        }
    }
}
