//! Welch's t-test and Pearson's chi-squared test.

use serde::Serialize;
use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

/// Student's distribution loses digits at many degrees of freedom, where the normal one is as close to it.
const FREEDOM_MAX: f64 = 1e7;

/// At least two observations.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub count: f64,
    pub mean: f64,
    pub variance: f64,
}

/// A mean's difference from the control's.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    pub low: f64,
    pub high: f64,
    /// Two-sided.
    pub p_value: f64,
}

/// `None` if neither sample varies.
pub(crate) fn compare(sample: Sample, control: Sample, confidence: f64) -> Option<Comparison> {
    let [own, other] = [sample, control].map(|sample| sample.variance / sample.count);
    let (difference, error) = (sample.mean - control.mean, (own + other).sqrt());
    let share = own / (own + other);
    let freedom = 1.0 / (share.powi(2) / (sample.count - 1.0) + (1.0 - share).powi(2) / (control.count - 1.0));
    let distribution: Box<dyn ContinuousCDF<f64, f64>> = match freedom {
        FREEDOM_MAX.. => Box::new(Normal::standard()),
        _ => Box::new(StudentsT::new(0.0, 1.0, freedom).ok()?),
    };
    let margin = error * distribution.inverse_cdf(0.5 + confidence / 2.0);
    let p_value = 2.0 * distribution.sf((difference / error).abs());
    Some(Comparison { low: difference - margin, high: difference + margin, p_value })
}

/// The chance of counts at least this far from those expected. `None` if there is nothing to compare.
pub(crate) fn fit(counts_and_expected: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let terms = counts_and_expected.filter(|(_, expected)| *expected > 0.0);
    let terms: Vec<_> = terms.map(|(count, expected)| (count - expected).powi(2) / expected).collect();
    Some(ChiSquared::new(terms.len() as f64 - 1.0).ok()?.sf(terms.iter().sum()))
}
