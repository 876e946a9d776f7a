//! Tests of whether an encrypted value lies in an interval.

use veilray_protocol::LogitRange;

use crate::sign::PHASE_NOISE_BOUND;

/// Passes if the phase of `factor * value + shift` is within `half_width` of zero. It takes one bootstrap.
#[derive(Clone, Copy)]
pub(crate) struct WindowTest {
    pub value_index: usize,
    pub factor: i32,
    pub shift: f64,
    /// At most a quarter of the torus, since a bootstrap's lookup table is negacyclic.
    pub half_width: f64,
}

/// Two tests that pass together only if a value is within `radius` of `centre`, for values below half the `period`.
///
/// The coarse test passes every such value, but its noise lets it pass others up to `2 * PHASE_NOISE_BOUND * period`
/// further out. The fine test multiplies the value, which divides the noise; its period is just long enough that the
/// next alias of its window lies beyond what the coarse test passes. With a period of 6,760 and a radius of 40, the
/// coarse test passes at most 164, and the fine one has a period of 211, a window of 40 +- 2, and its next alias at 169.
///
/// A radius above an eighth of the period gets no tests; the overflow tests still bound such a value.
pub(crate) fn plan_range_tests(value_index: usize, centre: f64, radius: f64, period: f64) -> Vec<WindowTest> {
    let min_fine_period =
        (2.0 * (radius + PHASE_NOISE_BOUND * period) / (1.0 - PHASE_NOISE_BOUND)).max(4.0 * radius);
    let factor = (period / min_fine_period).floor();
    if factor < 2.0 {
        return Vec::new();
    }
    let coarse = WindowTest {
        value_index,
        factor: 1,
        shift: -centre / period,
        half_width: radius / period + PHASE_NOISE_BOUND,
    };
    let fine = WindowTest {
        value_index,
        factor: factor as i32,
        shift: (factor * coarse.shift).rem_euclid(1.0),
        half_width: factor * radius / period,
    };
    vec![coarse, fine]
}

/// The part of `accepted_range` that always passes the range tests, whose noise blurs each end.
pub fn get_certain_range(accepted_range: LogitRange) -> LogitRange {
    let noise_bound = 2.0 + (accepted_range.max - accepted_range.min) / 40.0;
    LogitRange { min: accepted_range.min + noise_bound, max: accepted_range.max - noise_bound }
}
