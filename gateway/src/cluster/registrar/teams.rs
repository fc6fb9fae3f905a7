//! Keeps one team's entries from holding up anyone else's.

use serde_json::Value;

use crate::engine::plan::team_in;

pub(super) fn team_of(entry: &Value) -> Option<&str> {
    let config = &entry["clientConfig"];
    team_in(
        config["service"]["path"]
            .as_str()
            .or(config["url"].as_str())?,
    )
}

pub(super) fn entries_of(entries: &[Value], teams: &[&str]) -> Vec<Value> {
    let is_theirs = |entry: &&Value| team_of(entry).is_some_and(|team| teams.contains(&team));
    entries.iter().filter(is_theirs).cloned().collect()
}

/// As many of the `wanted` entries as the API server takes, and why it refuses the rest. A team whose
/// entries are refused keeps its `live` ones if it can. `None` if the admin's own are refused.
pub(super) async fn accepted<Tried: Future<Output = anyhow::Result<Option<String>>>>(
    wanted: &[Value],
    live: &[Value],
    refusal_of: impl Fn(Vec<Value>) -> Tried,
) -> anyhow::Result<Option<(Vec<Value>, Vec<String>)>> {
    let admins: Vec<_> = wanted
        .iter()
        .filter(|entry| team_of(entry).is_none())
        .cloned()
        .collect();
    let mut teams: Vec<_> = wanted.iter().filter_map(team_of).collect();
    teams.dedup();
    if refusal_of(admins.clone()).await?.is_some() {
        return Ok(None);
    }
    let (mut taken, mut refusals, mut untried) = (Vec::new(), Vec::new(), vec![&teams[..]]);
    while let Some(group) = untried.pop() {
        // The teams' entries come first, as their mutators must.
        let with = |more: &[Value]| [&taken[..], more, &admins[..]].concat();
        let mut entries = entries_of(wanted, group);
        if let Some(why) = refusal_of(with(&entries)).await? {
            let [team] = group else {
                let (first, second) = group.split_at(group.len() / 2);
                untried.extend([second, first]);
                continue;
            };
            refusals.push(format!(
                "the API server refuses the entries of team {team}: {why}"
            ));
            entries = entries_of(live, group);
            if !entries.is_empty() && refusal_of(with(&entries)).await?.is_some() {
                continue;
            }
        }
        taken.extend(entries);
    }
    taken.extend(admins);
    Ok(Some((taken, refusals)))
}
