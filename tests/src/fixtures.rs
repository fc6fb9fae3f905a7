//! AdmissionReviews that a real API server sent.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::repository;

fn directory() -> PathBuf {
    repository().join("tests/fixtures/reviews")
}

/// The file of a review such as `pod-create`.
pub fn fixture_path(name: &str) -> PathBuf {
    directory().join(format!("{name}.json"))
}

/// A review such as `pod-create`.
pub fn fixture(name: &str) -> Value {
    let json = fs::read(fixture_path(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
    serde_json::from_slice(&json).unwrap()
}

/// The names of all reviews, sorted.
pub fn fixture_names() -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(directory())
        .unwrap()
        .filter_map(|entry| {
            let file = entry.unwrap().file_name();
            Some(file.to_str()?.strip_suffix(".json")?.to_owned())
        })
        .collect();
    assert!(!names.is_empty(), "no fixtures");
    names.sort();
    names
}
