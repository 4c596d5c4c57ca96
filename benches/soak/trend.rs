//! Readings over time, and whether they have levelled off.

use std::fmt;
use std::time::Duration;

use crate::gauges::Gauge;
use crate::support::figures::{Table, quantile};

const PERIODS: u32 = 6;
/// The last period may be this much over the one two before it, besides a gauge's noise.
const TOLERANCE: f64 = 0.05;

pub struct Trend {
    period: Duration,
    /// Each with its period, from 1.
    readings: Vec<(u32, Gauge)>,
    table: Table,
}

impl Trend {
    pub fn new(length: Duration) -> Self {
        let table = Table::new("Median until minute");
        Self { period: length / PERIODS, readings: Vec::new(), table }
    }

    pub fn add(&mut self, time: Duration, gauges: Vec<Gauge>) {
        let period = (time.div_duration_f64(self.period) as u32 + 1).min(PERIODS);
        let minute = ((self.period * period).as_secs_f64() / 6.0).round() / 10.0;
        for gauge in gauges {
            self.table.add(&gauge.name, &minute.to_string(), gauge.value);
            self.readings.push((period, gauge));
        }
    }

    fn median(&self, name: &str, period: u32) -> f64 {
        let within = self.readings.iter().filter(|it| it.0 == period && it.1.name == name);
        let values: Vec<_> = within.map(|(_, gauge)| gauge.value).collect();
        quantile(&values, 0.5).expect("the run is too short for a reading in each period")
    }

    pub fn rising(&self) -> Vec<&str> {
        let is_rising = |Gauge { name, noise, .. }: &&Gauge| {
            let (earlier, last) = (self.median(name, PERIODS - 2), self.median(name, PERIODS));
            noise.is_some_and(|noise| last > earlier * (1.0 + TOLERANCE) + noise)
        };
        let mut gauges: Vec<_> = self.readings.iter().map(|(_, gauge)| gauge).collect();
        gauges.sort_by_key(|gauge| &gauge.name);
        gauges.dedup_by_key(|gauge| gauge.name.clone());
        gauges.into_iter().filter(is_rising).map(|gauge| &*gauge.name).collect()
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.table.fmt(out)
    }
}
