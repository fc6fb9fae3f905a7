//! Latency at 1,000 reviews a second and CPU at 100, to one backend.

use std::time::Duration;

use crate::contender::{Contender, config, cpu_time, http};
use crate::figures::{Series, percentile};
use crate::report::Report;
use crate::{Bench, backend, load};

/// The latencies of so many reviews in microseconds, and the CPU for each. That includes all that
/// the process does between them.
async fn at_rate(
    bench: &Bench,
    contender: &Contender,
    per_second: u32,
    count: u32,
) -> (Vec<f64>, f64) {
    let connections = contender.connect(bench.turn / 10).await;
    let (calls, cpu) = (backend::calls(), cpu_time(&contender.process));
    let interval = Duration::from_secs(1) / per_second;
    let latencies = load::open_loop(connections, &contender.review, interval, count).await;
    let cpu = cpu_time(&contender.process).saturating_sub(cpu) / count;
    assert_eq!(
        backend::calls() - calls,
        u64::from(count),
        "calls of {}",
        contender.name
    );
    let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
    (
        latencies.into_iter().map(microseconds).collect(),
        microseconds(cpu),
    )
}

pub async fn beside_nginx(bench: &Bench, report: &mut Report) {
    let (backends, turn) = (&bench.backends, bench.turn.as_millis() as u32);
    let config = config([http(backends, "check")]);
    let mut contenders = vec![
        Contender::nginx(backends).await,
        Contender::gateway("gateway", backends, config.clone(), 1).await,
    ];
    contenders.extend(Contender::other_build(bench, "gateway", config, 1).await);
    let mut all = vec![<[Series; 4]>::default(); contenders.len()];
    for _ in 0..bench.rounds {
        for (contender, [percentiles @ .., cpu]) in contenders.iter().zip(&mut all) {
            // The 99.9th percentile needs a few thousand.
            let (latencies, _) = at_rate(bench, contender, 1000, 6 * turn).await;
            for (rank, series) in [0.5, 0.99, 0.999].into_iter().zip(percentiles) {
                series.0.push(percentile(&latencies, rank));
            }
            cpu.0.push(at_rate(bench, contender, 100, turn / 5).await.1);
        }
    }
    report.table(
        "Latency at 1,000 reviews a second",
        &["", "p50, µs", "p99, µs", "p99.9, µs"],
    );
    for (contender, [p50, p99, p999, _]) in contenders.iter().zip(&all) {
        report.row(&[&contender.name, p50, p99, p999]);
    }
    report.table(
        "CPU at 100 reviews a second",
        &["", "CPU per review, µs", "Ratio to nginx"],
    );
    for (contender, [.., cpu]) in contenders.iter().zip(&all) {
        report.row(&[&contender.name, cpu, &cpu.over(&all[0][3])]);
    }
}
