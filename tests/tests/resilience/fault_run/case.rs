//! Seeded reviews, and the verdict that each must get.

use std::sync::LazyLock;
use std::time::Instant;

use admission_gateway_tests::{Response, Verdict, merged};
use fastrand::Rng;
use serde_json::json;

use super::labels::{Labels, NAMESPACE};
use super::policies::{
    CALM, EXCUSED, FAILS_OPEN, FAULTS, LENIENT, MUTATOR, REGISTERED_TIMEOUT, SELECTIVE, STORMY,
    TEAMS,
};
use crate::resilience::common::pod;

/// How many right outcomes there are. A run must see them all.
pub const OUTCOMES: usize = 9;

/// Filling in text is far quicker than building each review.
static TEMPLATE: LazyLock<String> = LazyLock::new(|| {
    let mut review = merged(
        pod(),
        json!({"request": {"uid": "@uid", "name": "@name", "namespace": NAMESPACE}}),
    );
    review["request"]["object"] =
        json!({"metadata": {"labels": {"weather": "@weather"}}, "padding": "@padding"});
    review.to_string()
});

#[derive(Debug)]
pub struct Case {
    number: u64,
    /// The label that chooses its routes: `calm`, `stormy`, `advised`, or one backend's name.
    weather: &'static str,
    /// The backend that is given the order.
    backend: &'static str,
    order: &'static str,
    name: String,
    /// In seconds.
    timeout: u64,
    padding: usize,
}

impl Case {
    pub fn quick(number: u64) -> Self {
        let mut random = Rng::with_seed(number);
        let stormy = random.u8(..5) == 0;
        let backend = match stormy {
            true => [STORMY[0], STORMY[1], FAILS_OPEN][random.usize(..3)],
            false => {
                [CALM[0], CALM[1], CALM[2], MUTATOR, LENIENT, EXCUSED, TEAMS][random.usize(..7)]
            }
        };
        let order = match random.u8(..20) {
            0 if backend == LENIENT => "reset",
            0 | 1 if stormy => random.choice(FAULTS).unwrap(),
            ..8 => "deny",
            _ => "allow",
        };
        let weather = match stormy {
            true => "stormy",
            false if CALM.contains(&backend) && random.u8(..4) == 0 => "calm",
            false => backend,
        };
        let is_hurried = stormy && random.u8(..4) != 0;
        Self {
            timeout: if is_hurried { 2 } else { REGISTERED_TIMEOUT },
            ..Self::new(number, weather, backend, order, &mut random)
        }
    }

    pub fn patient(number: u64, large: usize) -> Self {
        let mut random = Rng::with_seed(number);
        let order = if random.bool() { "deny" } else { "allow" };
        match random.u8(..10) {
            ..4 => Self::new(number, SELECTIVE, SELECTIVE, "deny", &mut random),
            4 => Self {
                timeout: 1,
                ..Self::new(number, LENIENT, LENIENT, "deny-slowly", &mut random)
            },
            pick => {
                let backend = if pick < 7 { MUTATOR } else { CALM[0] };
                Self {
                    padding: if random.u8(..4) == 0 { 0 } else { large },
                    ..Self::new(number, "advised", backend, order, &mut random)
                }
            }
        }
    }

    fn new(
        number: u64,
        weather: &'static str,
        backend: &'static str,
        order: &'static str,
        random: &mut Rng,
    ) -> Self {
        Self {
            number,
            weather,
            backend,
            order,
            // Few enough names for cache hits, and too many for the cache to hold.
            name: format!("{backend}:{order}:{}", random.u8(..100)),
            timeout: REGISTERED_TIMEOUT,
            padding: 0,
        }
    }

    pub fn path(&self) -> String {
        let phase = match self.backend {
            MUTATOR => "mutate",
            _ => "validate",
        };
        format!("/{phase}?timeout={}s", self.timeout)
    }

    pub fn body(&self) -> String {
        (TEMPLATE.replace("@uid", &self.number.to_string()))
            .replace("@name", &self.name)
            .replace("@weather", self.weather)
            .replace("@padding", &"x".repeat(self.padding))
    }

    /// What became of the review, unless the reply is wrong.
    pub fn outcome(
        &self,
        response: &Response,
        labels: &Labels,
        sent: Instant,
    ) -> Option<&'static str> {
        let verdict = (response.status == 200).then(|| response.verdict())?;
        if verdict.0["uid"].as_str() != Some(&self.number.to_string()) {
            return None;
        }
        let (allowed, message) = (verdict.allowed(), verdict.message());
        let is_denied = !allowed
            && self.order.starts_with("deny")
            && message == format!("{}: {}", self.backend, self.name);
        if self.backend == SELECTIVE {
            if message.contains("can't read the labels") {
                return labels.was_away_since(sent).then_some("no labels");
            }
            let is_right = labels.is_selected(sent).is_none_or(|is| is == is_denied);
            return (is_right && (allowed || is_denied)).then_some("judged by labels");
        }
        if self.backend == EXCUSED
            && self.order == "deny"
            && self.name.ends_with(['0', '2', '4', '6', '8'])
        {
            let is_excused = allowed && verdict.annotation("excused.exception") == Some("old");
            return is_excused.then_some("excused");
        }
        if self.backend == TEAMS && allowed {
            return (self.order == "allow").then_some("allowed");
        }
        if allowed {
            return self.allowed_outcome(&verdict);
        }
        if is_denied {
            return Some(match self.order {
                "deny" => "denied",
                _ => "denied after the client's time",
            });
        }
        // The client is gone long before that timeout, so the call must have been given up earlier.
        if self.timeout < REGISTERED_TIMEOUT && message.contains("timed out after 5s") {
            return None;
        }
        let failed = |backend: &&str| message.contains(&format!("{backend}: call failed"));
        (self.weather == "stormy" && STORMY.iter().any(failed)).then_some("failed closed")
    }

    fn allowed_outcome(&self, verdict: &Verdict) -> Option<&'static str> {
        let said = |backend: &str, key: &str| verdict.annotation(&format!("{backend}.{key}"));
        if (self.backend, self.order) == (LENIENT, "reset") {
            let cause = said(LENIENT, "failed-open")?;
            return cause.contains("connection").then_some("failed open");
        }
        let needed: &[&str] = match self.weather {
            "stormy" => &STORMY,
            "calm" => &CALM,
            _ => &[self.backend],
        };
        let consented = |backend: &&str| said(backend, "allowed") == Some(&self.name);
        let patch = json!([{"op": "add", "path": "/seen", "value": self.name}]);
        let is_patched_right = verdict.patch() == (self.backend == MUTATOR).then_some(patch);
        let failed_open = said(FAILS_OPEN, "failed-open").is_some();
        let is_excused = self.order == "allow" || (self.backend == FAILS_OPEN && failed_open);
        (needed.iter().all(consented) && is_patched_right && is_excused).then_some(
            match self.weather {
                "advised" => "allowed past hung advisers",
                _ if failed_open => "failed open",
                _ => "allowed",
            },
        )
    }
}
