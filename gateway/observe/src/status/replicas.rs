//! The replicas that a page is about, and what is wrong with them.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

use super::reading::{Activity, Reading};

const CERTIFICATE_NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// One process of the gateway.
pub struct Replica {
    /// Absent on a gateway's own page.
    pub name: Option<Arc<str>>,
    /// Whether it answers.
    pub contact: Contact,
    /// The last that it said, and how long ago.
    pub reading: Option<(Reading, Duration)>,
}

/// How the last try to read a replica went.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "problem")]
#[allow(missing_docs)]
pub enum Contact {
    Connecting,
    Answering,
    /// With the cause.
    Missing(String),
    Ended,
}

impl Replica {
    pub(super) fn activity(&self) -> Option<&Activity> {
        Some(&self.reading.as_ref()?.0.activity)
    }

    /// Its activity, if that is up to date.
    pub(super) fn live(&self) -> Option<&Activity> {
        self.activity()
            .filter(|_| self.contact == Contact::Answering)
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub(super) fn row(&self, lead: Option<&Reading>) -> Value {
        let mut row = json!(self.contact);
        row["name"] = json!(self.name);
        if let Some((
            Reading {
                configuration,
                activity,
            },
            age,
        )) = &self.reading
        {
            row["read"] = json!({
                "ageMs": age.as_millis() as u64,
                "hash": activity.hash,
                "version": configuration.version,
                "started": activity.started,
                "reviews": activity.reviews,
                "differs": self.live().zip(lead).is_some_and(|(own, lead)| own.hash != lead.activity.hash),
            });
        }
        row
    }
}

/// The one whose configuration is shown: that of the most replicas, and among equals the most up to date.
pub(super) fn lead<'a>(replicas: &[&'a Replica]) -> Option<&'a Reading> {
    let readings = replicas
        .iter()
        .filter_map(|one| Some(&one.reading.as_ref()?.0));
    readings.max_by_key(|Reading { activity, .. }| {
        let live = replicas.iter().filter_map(|other| other.live());
        let votes = live.filter(|other| other.hash == activity.hash).count();
        (
            votes,
            !activity.state.reload_problems.contains_key("configuration"),
            activity.started,
        )
    })
}

/// Each with its tone.
pub(super) fn notices(
    replicas: &[&Replica],
    lead: Option<&Reading>,
) -> Vec<(&'static str, String)> {
    let (mut notices, mut own) = (Vec::new(), Vec::<(_, Vec<_>)>::new());
    for replica in replicas {
        let name = replica.name();
        if let Contact::Missing(problem) = &replica.contact {
            let latest = if replica.reading.is_some() {
                "latest "
            } else {
                ""
            };
            notices.push((
                "bad",
                format!(
                    "Replica {name} is missing, so its {latest}decisions are not shown: {problem}"
                ),
            ));
        }
        let Some((activity, lead)) = replica.live().zip(lead) else {
            continue;
        };
        let (hash, shown) = (&activity.hash, &lead.activity.hash);
        if hash != shown {
            notices.push((
                "warn",
                format!("Replica {name} runs the configuration {hash}. The page shows {shown}."),
            ));
        }
        for notice in own_notices(activity) {
            match own.iter_mut().find(|(known, _)| *known == notice) {
                Some((_, names)) => names.push(name),
                None => own.push((notice, vec![name])),
            }
        }
    }
    let answering = replicas.iter().filter_map(|one| one.live()).count();
    notices.extend(
        own.into_iter()
            .map(|((tone, text), names)| match names.len() < answering {
                true => (tone, format!("On {}: {text}", names.join(", "))),
                false => (tone, text),
            }),
    );
    notices
}

fn own_notices(Activity { state, now, .. }: &Activity) -> Vec<(&'static str, String)> {
    let in_utc = |time: Timestamp| time.strftime("%F %R UTC").to_string();
    let mut bad = Vec::new();
    for (what, problems) in &state.reload_problems {
        let rejection = match what.as_str() {
            "teams" => "These files of teams were rejected. A team's last good files, if it has any, stay in force".into(),
            _ => format!("Reloading the {what} failed, so the last good version is in force"),
        };
        bad.push(format!("{rejection}:\n{}", problems.join("\n")));
    }
    if let Some(Err(cause)) = &state.registration {
        bad.push(format!(
            "The registration is out of date, so some requests may not reach this gateway:\n{cause}"
        ));
    }
    let ignored = state.override_problems.iter().flatten();
    bad.extend(ignored.map(|problem| format!("An override may not be applied:\n{problem}")));
    let moved = state.moved_webhook_problems.iter().flatten();
    bad.extend(
        moved.map(|problem| format!("A webhook that was moved here needs attention:\n{problem}")),
    );
    match state.certificate_expires {
        Some(end) if end <= *now => bad.push("The serving certificate has expired.".into()),
        Some(end) if now.duration_until(end) < CERTIFICATE_NOTICE => bad.push(format!(
            "The serving certificate expires at {}.",
            in_utc(end)
        )),
        _ => {}
    }
    let restart = "A restart is needed: changes to admin, and to server beyond tls, are not in force until then.";
    let overrides = state.overrides.iter().map(|one| {
        let effect = match &*one.action_name() {
            "Warn" => "only warns",
            "Audit" => "is only audited",
            _ => "is not called",
        };
        let by = one
            .by
            .as_ref()
            .map(|user| format!(", by {user}"))
            .unwrap_or_default();
        format!(
            "Override: {} {effect} until {}{by}. Reason: {}",
            one.backend,
            in_utc(one.until),
            one.reason
        )
    });
    let warnings = state
        .needs_restart
        .then(|| restart.into())
        .into_iter()
        .chain(overrides);
    bad.into_iter()
        .map(|text| ("bad", text))
        .chain(warnings.map(|text| ("warn", text)))
        .collect()
}
