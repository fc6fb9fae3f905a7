//! Medians with their spread, and how figures are rounded.

use std::fmt::{self, Display};

/// One figure for each round.
#[derive(Clone, Default)]
pub struct Series(pub Vec<f64>);

impl Series {
    pub fn median(&self) -> f64 {
        percentile(&self.0, 0.5)
    }

    /// Round by round.
    pub fn over(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(own, other)| own / other)
                .collect(),
        )
    }

    pub fn times(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|figure| figure * factor).collect())
    }
}

impl Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, lowest, highest] =
            [0.5, 0.0, 1.0].map(|rank| rounded(percentile(&self.0, rank)));
        write!(f, "{median} ({lowest}–{highest})")
    }
}

/// To about three digits.
pub fn rounded(figure: f64) -> String {
    let decimals = [100.0, 10.0]
        .iter()
        .filter(|bound| figure < **bound)
        .count();
    format!("{figure:.decimals$}")
}

pub fn percentile(figures: &[f64], rank: f64) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * rank).round() as usize]
}

pub fn mebibytes(bytes: u64) -> String {
    rounded(bytes as f64 / f64::from(1 << 20))
}
