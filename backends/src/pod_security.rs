//! The Pod Security Standards, with the verdicts of Kubernetes' own admission.

mod checks;
mod pod;

use std::collections::HashSet;

use admission_gateway_config::{Level, Operation, PodSecurity};
use bytes::Bytes;
use serde_json::Value;

use self::checks::{BASELINE, RESTRICTED};
use self::pod::{Pod, items, text};
use crate::{Cause, Denial, Failure, Review, Verdict, Violation, json};

/// Requests for these change nothing that the checks read.
#[rustfmt::skip]
const IGNORED_SUBRESOURCES: [&str; 8] =
    ["attach", "binding", "eviction", "exec", "log", "portforward", "proxy", "status"];

/// Checks of `baseline`, each with the one of `restricted` that is reported in its place.
const REPLACED: [(&str, &str); 4] = [
    ("capabilities_baseline", "capabilities_restricted"),
    ("hostPathVolumes", "restrictedVolumes"),
    ("procMount", "procMount_restricted"),
    ("seccompProfile_baseline", "seccompProfile_restricted"),
];

/// Whether the request is one that [`review`] has to read.
pub fn concerns(review: &Review) -> bool {
    (review.resource.group.is_empty() && review.resource.resource == "pods")
        && matches!(review.operation, Operation::Create | Operation::Update)
        && !IGNORED_SUBRESOURCES.contains(&&*review.sub_resource)
}

/// The verdict on a request that it [`concerns`].
pub fn review(settings: PodSecurity, review: &Review) -> Result<Verdict, Failure> {
    let unreadable =
        |why: String| Cause::Request.because(format_args!("can't read the Pod: {why}"));
    let parse = |raw: Bytes| json::parse(&raw).map_err(|error| unreadable(error.to_string()));
    let object = parse(
        review
            .object()
            .ok_or_else(|| unreadable("it is missing".into()))?,
    )?;
    let old = review.old_object().map(parse).transpose()?;
    if old.is_some_and(|old| !runs_something_new(&object["spec"], &old["spec"])) {
        return Ok(Verdict::default());
    }
    let pod = Pod::new(&object, settings.version.0);
    let checks = match settings.level {
        Level::Baseline => BASELINE.iter().chain(&[]),
        Level::Restricted => BASELINE.iter().chain(&RESTRICTED),
    };
    let failed = checks.filter_map(|&(id, since, check)| {
        let text = (pod.release >= since).then(|| check(&pod))??;
        Some(Violation {
            check: Some(id),
            text,
            extent: extent(id, &pod),
        })
    });
    Ok(Verdict {
        denial: denial(settings, failed.collect()),
        ..Verdict::default()
    })
}

/// Kubernetes' message names a `hostPath` volume, and not its path.
fn extent(id: &str, pod: &Pod<'_>) -> String {
    let volumes = items(&pod.spec["volumes"]).filter(|_| id == "hostPathVolumes");
    let paths = volumes.filter_map(|one| one["hostPath"]["path"].as_str());
    paths.map(|path| format!(" at {path:?}")).collect()
}

/// `None` if no check has failed.
pub fn denial(settings: PodSecurity, checks: Vec<Violation>) -> Option<Denial> {
    let has_failed = |id: &str| checks.iter().any(|one| one.check == Some(id));
    let is_replaced = |id| {
        REPLACED
            .iter()
            .any(|pair| pair.0 == id && has_failed(pair.1))
    };
    let reported = checks
        .iter()
        .filter_map(|one| Some((one.check?, &one.text)));
    let reported = reported.filter(|(id, _)| !is_replaced(*id));
    let described = Vec::from_iter(reported.map(|(id, text)| {
        // An exception has to waive both, so both are named.
        match REPLACED
            .iter()
            .find(|pair| pair.1 == id && has_failed(pair.0))
        {
            Some((replaced, _)) => format!("{text} [{replaced}, {id}]"),
            None => format!("{text} [{id}]"),
        }
    }));
    (!checks.is_empty()).then(|| Denial {
        code: 403,
        reason: "Forbidden".into(),
        message: format!(
            "violates PodSecurity \"{settings}\": {}",
            described.join(", ")
        ),
        details: None,
        violations: checks,
    })
}

/// Any other update passes, so that a Pod which is already there can still be labelled and cleaned up.
fn runs_something_new(spec: &Value, old: &Value) -> bool {
    fn images<'a>(
        spec: &'a Value,
        key: &str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        items(&spec[key]).map(|one| (text(&one["name"]), text(&one["image"])))
    }
    let had: HashSet<_> = images(old, "ephemeralContainers").collect();
    let differ = |key| !images(spec, key).eq(images(old, key));
    differ("containers")
        || differ("initContainers")
        || images(spec, "ephemeralContainers").any(|one| !had.contains(&one))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn exceptions_can_name_every_check() {
        let ids = BASELINE.iter().chain(&RESTRICTED).map(|check| check.0);
        assert_eq!(Vec::from_iter(ids), PodSecurity::CHECKS);
    }

    /// The differential tests reach only as far as the API server that they run.
    #[test]
    fn later_releases_allow_root_in_a_user_namespace_and_more_sysctls() {
        let pod = json!({"spec": {
            "hostUsers": false,
            "os": {"name": "windows"},
            "securityContext": {"runAsUser": 0, "sysctls": [{"name": "net.ipv4.tcp_notsent_lowat"}]},
            "containers": [{"name": "a", "securityContext": {"procMount": "Unmasked"}}],
        }});
        let failed = |release| {
            let pod = Pod::new(&pod, release);
            let all = BASELINE.iter().chain(&RESTRICTED);
            let failed = all.filter(|(_, since, check)| release >= *since && check(&pod).is_some());
            Vec::from_iter(failed.map(|check| check.0))
        };
        assert_eq!(
            failed(34),
            ["procMount", "sysctls", "runAsNonRoot", "runAsUser"]
        );
        assert_eq!(failed(35), ["sysctls", "procMount_restricted"]);
        assert_eq!(failed(37), ["procMount_restricted"]);
    }
}
