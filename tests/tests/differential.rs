//! The same webhooks and policies, in a real API server and then behind the gateway.

mod case;
mod certificates;
mod chains;
mod compare;
mod image_policy;
mod matching;
mod patches;
mod pod_security;
mod policies;
pub mod random;
mod replies;
mod requests;
mod runner;
mod timeouts;
mod versions;

use self::case::Case;
use self::runner::Runner;

/// Set `DIFFERENTIAL_SEED` to try other random rules and selectors.
pub fn seed() -> u64 {
    std::env::var("DIFFERENTIAL_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// The cases of a batch are registered, and imported, together.
async fn differ_only_as_the_manual_lists(
    fewest_requests: usize,
    batches: impl IntoIterator<Item = Vec<Case>>,
) {
    let runner = Runner::start().await;
    let (mut surprises, mut requests, mut calls) = (Vec::new(), 0, 0);
    for mut batch in batches {
        runner.retain_supported(&mut batch).await;
        let (direct, imported) = runner.run(&batch).await;
        for ((case, direct), imported) in batch.iter().zip(direct).zip(imported) {
            requests += direct.len();
            calls += direct.iter().map(|seen| seen.calls.len()).sum::<usize>();
            surprises.extend(compare::surprises(case, &direct, &imported));
        }
    }
    println!("{requests} requests and {calls} calls");
    assert!(surprises.is_empty(), "{}", surprises.join("\n\n"));
    assert!(
        requests >= fewest_requests && calls > 0,
        "too little was compared"
    );
}

fn one_by_one(cases: Vec<Case>) -> impl Iterator<Item = Vec<Case>> {
    cases.into_iter().map(|case| vec![case])
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn replies_mean_the_same() {
    differ_only_as_the_manual_lists(150, [replies::verdicts(), replies::malformed()]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn patches_and_chains_give_the_same_object() {
    differ_only_as_the_manual_lists(
        120,
        [
            patches::cases(),
            chains::cases(),
            chains::with_dedicated_entries(),
        ],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_same_requests_match() {
    differ_only_as_the_manual_lists(
        50,
        [
            matching::conditions(),
            vec![matching::rules_and_selectors()],
            matching::exemptions(),
        ],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn webhooks_get_the_same_versions() {
    differ_only_as_the_manual_lists(
        110,
        one_by_one(versions::apart()).chain([versions::together()]),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn timeouts_end_the_same_way() {
    differ_only_as_the_manual_lists(32, [timeouts::cases()]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn random_rules_match_the_same_requests() {
    differ_only_as_the_manual_lists(300, one_by_one(random::cases(seed()))).await;
}
