//! Makes an `Audit` call to each shadow with what its primary was asked, and compares the answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::Action;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::{Run, fan_out, patching};
use crate::engine::decision::{Call, Comparison, Waiver};
use crate::engine::memory::{self, ReviewMemory};
use crate::engine::routing::{Fit, Reached, Stage, Subject, Tolerance};
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::record::Agreement;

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
        let stage = if primary.about_template {
            Stage::Template
        } else {
            run.question.phase.into()
        };
        let is_on = |shadow: &&usize| {
            run.caps(stage, Some(**shadow))
                .all(|(_, waiver)| waiver != Waiver::Off)
        };
        for &backend in run
            .snapshot
            .router
            .shadows_of(primary.position)
            .iter()
            .filter(is_on)
        {
            let reached = Reached {
                backend,
                stage,
                action: Action::Audit,
                waiver: None,
                tolerance: Tolerance::Nowhere,
                routes: Vec::new(),
                obstacle: (!has_memory).then(memory::shortage),
                objects: None,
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
    let subject = Subject::new(review.clone(), &run.question.namespaces, memory, deadline);
    match run
        .snapshot
        .router
        .shadow_fit(reached.backend, &subject)
        .await
    {
        Fit::Matches => {}
        // It is not asked, and so would let the write pass in its primary's place.
        Fit::Misses(_) => reached.waiver = Some(Waiver::Off),
        Fit::Obstructed(failure) => reached.obstacle = Some(failure),
    }
    drop(subject);
    let mut shadow = fan_out::call(run, reached, review, memory, deadline).await;
    shadow.waiver.take_if(|waiver| *waiver == Waiver::Off);
    // Two patches with one effect may leave the members in different orders, but give the same diff.
    let patched = async |call: &mut Call| {
        let change = patching::try_patch(call, review, memory, deadline).await?;
        let reviews = [review.clone(), change.review];
        let diff = patching::diff(reviews, change.found, memory, deadline).await;
        let diff = diff.map_err(|failure| call.result = Err(failure)).ok()??;
        Some(blake3::hash(&diff))
    };
    let same_object = patched(&mut primary).await == patched(&mut shadow).await;
    let result = match (&primary.result, &shadow.result) {
        (Ok(one), Ok(other)) if one.denial.is_some() != other.denial.is_some() => {
            Agreement::Verdict
        }
        (Ok(_), Ok(_)) if !same_object => Agreement::Patch,
        (Ok(one), Ok(other))
            if BTreeSet::from_iter(&one.warnings) != BTreeSet::from_iter(&other.warnings) =>
        {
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
