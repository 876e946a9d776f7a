//! The cost model. Time is measured in single-limb NTTs, and upload in limbs.

use std::iter::Sum;
use std::ops::{Add, Mul};

use veilray_ckks::{KeySpec, KeySwitchKind};

/// The time of one NTT and the basis conversion before it.
const BASIS_CONVERSION_TIME: f64 = 1.2;
/// The time to multiply a limb by another that is read from memory.
const PRODUCT_TIME: f64 = 0.12;
/// The time to reduce, permute and add one limb of both polynomials.
const PERMUTATION_TIME: f64 = 0.2;
/// A query is uploaded for every image and the keys only once, so a query's bytes have this weight.
const QUERY_UPLOAD_WEIGHT: f64 = 3.0;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cost {
    pub time: f64,
    pub upload: f64,
}

impl Cost {
    fn from_time(time: f64) -> Self {
        Self { time, upload: 0.0 }
    }

    pub fn query(limb_count: usize) -> Self {
        Self { time: limb_count as f64, upload: QUERY_UPLOAD_WEIGHT * limb_count as f64 }
    }

    /// The scalar objective, in which one uploaded limb costs `upload_cost_weight` NTTs.
    pub fn objective(self, upload_cost_weight: f64) -> f64 {
        self.time + upload_cost_weight * self.upload
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { time: self.time + other.time, upload: self.upload + other.upload }
    }
}

impl Mul<usize> for Cost {
    type Output = Self;

    fn mul(self, count: usize) -> Self {
        Self { time: self.time * count as f64, upload: self.upload * count as f64 }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// The parameters that a family of switching keys shares.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KeySwitchParameters {
    pub level: usize,
    pub special_prime_count: usize,
    pub digit_count: usize,
}

impl KeySwitchParameters {
    /// A wide digit has one prime more than `P`. That multiplies the noise by a prime, so it suits only values that
    /// a rescale follows.
    pub fn new(level: usize, special_prime_count: usize, has_wide_digits: bool) -> Self {
        Self {
            level,
            special_prime_count,
            digit_count: level.div_ceil((special_prime_count + usize::from(has_wide_digits)).max(1)),
        }
    }

    pub fn digit_width(self) -> usize {
        self.level.div_ceil(self.digit_count)
    }

    pub fn key_spec(self, kind: KeySwitchKind) -> KeySpec {
        KeySpec {
            kind,
            level: self.level,
            special_prime_count: self.special_prime_count,
            digit_width: self.digit_width(),
        }
    }

    pub fn extended_level(self) -> usize {
        self.level + self.special_prime_count
    }

    /// The cost of ModUp, which hoisted rotations share. An extended input first needs ModDown of its mask.
    pub fn decomposition_cost(self, is_extended: bool) -> Cost {
        Cost::from_time(
            BASIS_CONVERSION_TIME
                * ((self.digit_count + usize::from(is_extended)) * self.extended_level()) as f64,
        )
    }

    /// The cost of the inner product of the digits with one key.
    pub fn inner_product_cost(self) -> Cost {
        Cost::from_time(
            (2.0 * PRODUCT_TIME * self.digit_count as f64 + PERMUTATION_TIME) * self.extended_level() as f64,
        )
    }

    pub fn diagonal_cost(self) -> Cost {
        Cost::from_time(2.0 * PRODUCT_TIME * self.extended_level() as f64)
    }

    pub fn rescale_cost(self) -> Cost {
        Cost::from_time(2.0 * BASIS_CONVERSION_TIME * self.extended_level() as f64)
    }

    pub fn key_upload_cost(self) -> Cost {
        Cost { time: 0.0, upload: (self.digit_count * self.extended_level()) as f64 }
    }
}

/// Returns the first option of minimum cost.
pub(crate) fn select_cheapest<T>(
    options: impl IntoIterator<Item = (Cost, T)>,
    upload_cost_weight: f64,
) -> (Cost, T) {
    options
        .into_iter()
        .min_by(|a, b| a.0.objective(upload_cost_weight).total_cmp(&b.0.objective(upload_cost_weight)))
        .expect("there is always an option")
}
