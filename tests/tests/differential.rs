//! The same webhooks, registered directly and then through `import`, on one real API server.

mod case;
mod certificates;
mod chains;
mod compare;
mod image_policy;
mod matching;
mod patches;
mod random;
mod replies;
mod requests;
mod runner;
mod timeouts;
mod versions;

use self::case::Case;
use self::runner::Runner;

/// Set `DIFFERENTIAL_SEED` to try other random rules and selectors.
fn seed() -> u64 {
    std::env::var("DIFFERENTIAL_SEED").map_or(1, |seed| seed.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn imported_webhooks_differ_from_direct_ones_only_as_the_manual_lists() {
    // The cases of a batch are registered, and imported, together.
    let mut batches: Vec<Vec<Case>> = vec![
        replies::verdicts(),
        replies::malformed(),
        patches::cases(),
        chains::cases(),
        chains::with_dedicated_entries(),
        matching::conditions(),
        versions::together(),
        vec![matching::rules_and_selectors()],
        matching::exemptions(),
        timeouts::cases(),
    ];
    batches.extend(versions::apart().into_iter().map(|case| vec![case]));
    let written: usize = batches.iter().map(Vec::len).sum();
    assert!(written >= 150, "only {written} cases");
    batches.extend(random::cases(seed()).into_iter().map(|case| vec![case]));

    let runner = Runner::start().await;
    let (mut surprises, mut requests, mut calls) = (Vec::new(), 0, 0);
    for batch in &mut batches {
        runner.retain_supported(batch).await;
        let (direct, imported) = runner.run(batch).await;
        for ((case, direct), imported) in batch.iter().zip(direct).zip(imported) {
            requests += direct.len();
            calls += direct.iter().map(|seen| seen.calls.len()).sum::<usize>();
            surprises.extend(compare::surprises(case, &direct, &imported));
        }
    }
    println!(
        "{written} written cases; with the random ones, {requests} requests and {calls} calls"
    );
    assert!(surprises.is_empty(), "{}", surprises.join("\n\n"));
}
