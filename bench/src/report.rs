//! The results, printed as Markdown tables.

use std::fmt::Display;

use crate::Bench;
use crate::chart::Panel;

/// Prints as it goes, and keeps what the chart needs.
pub struct Report {
    pub panels: Vec<Panel>,
}

impl Report {
    pub fn start(bench: &Bench) -> Self {
        let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = processors
            .lines()
            .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        println!(
            "{} cores of {}. Each figure is the median (lowest–highest) of {} rounds of {:?}.",
            std::thread::available_parallelism().unwrap(),
            model.map_or("an unknown processor", |(_, name)| name),
            bench.rounds,
            bench.turn,
        );
        if bench.quick {
            println!("This is a quick run of a debug build: the figures mean nothing.");
        }
        Self { panels: Vec::new() }
    }

    pub fn table(&self, title: &str, columns: &[&str]) {
        println!(
            "\n### {title}\n\n| {} |\n|{}",
            columns.join(" | "),
            "---|".repeat(columns.len())
        );
    }

    pub fn row(&self, cells: &[&dyn Display]) {
        let cells: Vec<_> = cells.iter().map(ToString::to_string).collect();
        println!("| {} |", cells.join(" | "));
    }

    pub fn panel(&mut self, title: &'static str, bars: impl Iterator<Item = (String, f64)>) {
        self.panels.push(Panel {
            title,
            bars: bars.collect(),
        });
    }
}
