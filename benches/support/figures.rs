//! Collects measurements and prints their medians as a Markdown table.

use std::fmt;
use std::time::Instant;

/// How many milliseconds `work` takes.
pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// The value below which `share` of `samples` lie: 0.5 for the median.
pub fn quantile(samples: &[f64], share: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((samples.len().saturating_sub(1) as f64 * share).round() as usize).copied()
}

/// Rows and columns appear in the order of their first sample.
pub struct Table {
    title: String,
    samples: Vec<(String, String, f64)>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), samples: Vec::new() }
    }

    /// Also logs the sample, which shows progress and spread.
    pub fn add(&mut self, row: &str, column: &str, value: f64) {
        eprintln!("{}: {row}, {column}: {value:.1}", self.title);
        self.samples.push((row.into(), column.into(), value));
    }

    fn cell(&self, row: &str, column: &str) -> String {
        let here = self.samples.iter().filter(|it| it.0 == row && it.1 == column);
        match quantile(&here.map(|it| it.2).collect::<Vec<_>>(), 0.5) {
            Some(median) if median < 10.0 => format!("{median:.1}"),
            Some(median) => format!("{median:.0}"),
            None => String::new(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (mut rows, mut columns) = (Vec::new(), Vec::new());
        for (row, column, _) in &self.samples {
            for (names, name) in [(&mut rows, row.as_str()), (&mut columns, column.as_str())] {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        writeln!(out, "| {} | {} |", self.title, columns.join(" | "))?;
        writeln!(out, "| --- |{}", " ---: |".repeat(columns.len()))?;
        rows.iter().try_for_each(|row| {
            let cells: Vec<_> = columns.iter().map(|column| self.cell(row, column)).collect();
            writeln!(out, "| {row} | {} |", cells.join(" | "))
        })
    }
}
