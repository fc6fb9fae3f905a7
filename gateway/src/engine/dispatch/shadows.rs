//! Asks each shadow what its primary was asked, and compares the answers.

use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::Action;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::fan_out::as_dry_run;
use super::{Run, patching};
use crate::engine::decision::{Agreement, Call, Comparison, Waiver};
use crate::engine::memory::{self, ReviewMemory};
use crate::engine::routing::{Reached, Stage};
use crate::engine::timeouts::LONGEST_TIMEOUT;

/// Without `has_memory`, each comparison is recorded as failed.
pub(super) async fn compare_all(
    run: &Run,
    memory: &ReviewMemory,
    has_memory: bool,
) -> Vec<Comparison> {
    let mut shadowed = std::mem::take(&mut *run.shadowed.lock());
    shadowed.sort_by_key(|(primary, _)| primary.position);
    let mut comparisons = Vec::new();
    for (primary, review) in &shadowed {
        for &shadow in run.snapshot.router.shadows_of(primary.position) {
            let stage = if primary.about_template {
                Stage::Template
            } else {
                run.question.phase.into()
            };
            let mut caps = run.caps(stage, Some(shadow));
            if caps.any(|(_, waiver)| waiver == Waiver::Off) {
                continue;
            }
            let reached = Reached {
                backend: shadow,
                stage,
                action: Action::Audit,
                waiver: None,
                tolerates_existing: false,
                routes: Vec::new(),
                obstacle: (!has_memory).then(memory::shortage),
            };
            comparisons.push(compare(run, primary.clone(), reached, review, memory));
        }
    }
    join_all(comparisons).await
}

async fn compare(
    run: &Run,
    mut primary: Call,
    mut reached: Reached,
    review: &Arc<Review>,
    memory: &ReviewMemory,
) -> Comparison {
    let deadline = Instant::now() + 2 * LONGEST_TIMEOUT;
    let mut copy = None;
    if !review.dry_run && reached.obstacle.is_none() {
        match as_dry_run(review, memory, deadline).await {
            Ok(marked) => copy = Some(marked),
            Err(failure) => reached.obstacle = Some(failure),
        }
    }
    let sent = copy.as_ref().map_or(review, |(marked, _)| marked);
    let mut shadow = run.ask(reached, sent, memory, deadline).await;
    // Two patches with one effect may leave the members in different orders, but give the same diff.
    let patched = async |call: &mut Call| {
        let change = patching::try_patch(call, review, memory, deadline).await?;
        let reviews = [review.clone(), change.review];
        let diff = patching::diff(reviews, change.places, memory, deadline).await;
        let diff = diff.map_err(|failure| call.result = Err(failure)).ok()??;
        Some(blake3::hash(&diff))
    };
    let same_object = patched(&mut primary).await == patched(&mut shadow).await;
    let result = match (&primary.result, &shadow.result) {
        (Ok(one), Ok(other)) if one.denial.is_some() != other.denial.is_some() => {
            Agreement::Verdict
        }
        (Ok(_), Ok(_)) if !same_object => Agreement::Patch,
        (Ok(one), Ok(other)) if sorted(&one.warnings) != sorted(&other.warnings) => {
            Agreement::Warnings
        }
        (Ok(_), Ok(_)) => Agreement::Same,
        _ => Agreement::Failed,
    };
    Comparison {
        primary: primary.backend,
        shadow,
        result,
    }
}

fn sorted(texts: &[String]) -> std::collections::BTreeSet<&String> {
    texts.iter().collect()
}
