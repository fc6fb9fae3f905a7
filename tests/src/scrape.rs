//! Reading `/metrics`.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Gateway, eventually};

/// How the name of every metric starts.
pub const PREFIX: &str = "admission_gateway_";

/// The text of one scrape.
pub struct Scrape(pub String);

impl Scrape {
    /// Scrapes a gateway.
    pub async fn of(gateway: &Gateway) -> Self {
        let response = gateway.admin("/metrics").await;
        assert_eq!(response.status, 200);
        Self(response.body)
    }

    /// Scrapes a gateway once it has counted so many reviews, which it does after each reply.
    pub async fn after(gateway: &Gateway, reviews: u32) -> Self {
        eventually("the reviews to be counted", async || {
            let scrape = Self::of(gateway).await;
            scrape.sum("review_duration_seconds_count", &[]) >= f64::from(reviews)
        })
        .await;
        Self::of(gateway).await
    }

    /// Each series, without the common prefix, and its value.
    pub fn series(&self) -> BTreeMap<&str, f64> {
        let samples = self
            .0
            .lines()
            .filter_map(|line| line.strip_prefix(PREFIX)?.rsplit_once(' '));
        samples
            .map(|(series, value)| (series, value.parse().unwrap()))
            .collect()
    }

    /// The value of a series such as `queue_items{queue="events"}`.
    pub fn get(&self, series: &str) -> Option<f64> {
        self.series().get(series).copied()
    }

    /// The values of the series that start like this.
    pub fn values(&self, start: &str) -> Vec<f64> {
        let series = self.series().into_iter();
        series
            .filter(|(name, _)| name.starts_with(start))
            .map(|(_, value)| value)
            .collect()
    }

    /// The sum of a metric's series that have these label values.
    pub fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        let is_wanted = |series: &str| {
            let has = |label: &&str| series.contains(&format!("\"{label}\""));
            series.starts_with(&format!("{name}{{")) && labels.iter().all(has)
        };
        let series = self.series().into_iter();
        series
            .filter(|(series, _)| is_wanted(series))
            .map(|(_, value)| value)
            .sum()
    }

    /// A line for each metric: its name, type and sorted labels.
    pub fn shapes(&self) -> BTreeSet<String> {
        let label = regex::Regex::new(r#"(\w+)=""#).unwrap();
        let shape = |family: &str| {
            let labels = label
                .captures_iter(family)
                .map(|found| found.extract::<1>().1[0]);
            let labels: BTreeSet<_> = labels.filter(|label| *label != "le").collect();
            let words: Vec<_> = family.lines().take(1).chain(labels).collect();
            words.join(" ")
        };
        self.0.split("# TYPE ").skip(1).map(shape).collect()
    }
}
