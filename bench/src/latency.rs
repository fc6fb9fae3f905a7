//! Latency at a fixed rate of 1,000 reviews a second, to one backend.

use std::time::Duration;

use crate::contender::{Contender, config, http};
use crate::figures::{Series, percentile};
use crate::report::Report;
use crate::{Bench, backend, load};

const INTERVAL: Duration = Duration::from_millis(1);

pub async fn beside_nginx(bench: &Bench, report: &mut Report) {
    let backends = &bench.backends;
    let contenders = [
        Contender::nginx(backends).await,
        Contender::gateway("gateway", backends, config([http(backends, "check")]), 1).await,
    ];
    // The 99.9th percentile needs a few thousand.
    let count = 6 * bench.turn.as_millis() as u32;
    let mut all = [(); 2].map(|()| [0.5, 0.99, 0.999].map(|rank| (rank, Series::default())));
    for _ in 0..bench.rounds {
        for (contender, percentiles) in contenders.iter().zip(&mut all) {
            let connections = contender.connect(bench.turn / 10).await;
            let calls = backend::calls();
            let latencies = load::open_loop(connections, &contender.review, INTERVAL, count).await;
            assert_eq!(
                backend::calls() - calls,
                u64::from(count),
                "calls of {}",
                contender.name
            );
            let micros: Vec<_> = latencies
                .iter()
                .map(|one| one.as_secs_f64() * 1e6)
                .collect();
            for (rank, series) in percentiles {
                series.0.push(percentile(&micros, *rank));
            }
        }
    }
    report.table(
        "Latency at 1,000 reviews a second",
        &["", "p50, µs", "p99, µs", "p99.9, µs"],
    );
    for (contender, [p50, p99, p999]) in contenders.iter().zip(&all) {
        report.row(&[&contender.name, &p50.1, &p99.1, &p999.1]);
    }
}
