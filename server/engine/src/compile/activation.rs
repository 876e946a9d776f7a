//! Compiles a polynomial activation to a sequence of sums of products, at the minimum multiplicative depth.

use veilray_ckks::RingParameters;
use veilray_model::trim_leading_zeros;

/// Above this ratio of its linear to its quadratic term, making a quadratic monic loses too much precision.
const MAX_MONIC_RATIO: f64 = 32.0;

/// An activation, split as `gain * core(x) + offset`. The next stage's weights absorb the gain and offset.
pub(crate) struct Polynomial {
    /// The coefficients in ascending degree. The constant is zero.
    core: Vec<f64>,
    pub gain: f64,
    pub offset: f64,
    input_magnitude: f64,
    /// The typical magnitude of the core's values.
    pub magnitude: f64,
}

/// `constant + sum(a * b) + sum(factor * x)`, then one relinearisation and one rescale.
///
/// Operands are registers: 0 is the activation's input, and `n` is the result of the `n`th sum.
pub(crate) struct ProductSum {
    pub level: usize,
    /// The scale before the rescale.
    pub scale: f64,
    pub products: Vec<[usize; 2]>,
    pub multiples: Vec<(usize, f64)>,
    pub constant: f64,
}

impl Polynomial {
    /// `coefficients` are of degree 2 or more. The magnitudes are the activation's input's and output's.
    pub fn new(coefficients: &[f64], input_magnitude: f64, output_magnitude: f64) -> Self {
        let gain = match *coefficients {
            [_, linear, square] if linear.abs() < MAX_MONIC_RATIO * square.abs() * input_magnitude => square,
            _ => 1.0,
        };
        let mut core: Vec<_> = coefficients.iter().map(|coefficient| coefficient / gain).collect();
        core[0] = 0.0;
        let offset = coefficients[0];
        Self {
            core,
            gain,
            offset,
            input_magnitude,
            magnitude: (output_magnitude + offset.abs()) / gain.abs(),
        }
    }

    /// Whether the core is `x^2 + bx`, which takes one product and no other multiplication.
    pub fn is_monic_quadratic(&self) -> bool {
        matches!(self.core[..], [_, _, 1.0])
    }

    /// The number of levels that the evaluation consumes.
    pub fn depth(&self) -> usize {
        if self.is_monic_quadratic() { 1 } else { self.core.len().next_power_of_two().ilog2() as usize }
    }

    /// The scale that an input at `level` must have, for the result to have `scale`.
    pub fn input_scale(&self, ring: &RingParameters, level: usize, scale: f64) -> f64 {
        let prime = ring.last_prime(level);
        // For other polynomials, this scale keeps every power of the input near the size of a prime.
        if self.is_monic_quadratic() { (scale * prime).sqrt() } else { prime / self.input_magnitude }
    }

    /// The core's mean squared slope for a normally distributed input, which multiplies the input's noise variance.
    pub fn noise_gain(&self) -> f64 {
        let slope =
            |x: f64| (1..self.core.len()).rfold(0.0, |sum, power| sum * x + power as f64 * self.core[power]);
        // Five-point Gauss-Hermite quadrature.
        let nodes = [(0.0, 0.2667), (1.3556, 0.2221), (2.857, 0.0113)];
        let sum_squared_slopes = |x: f64| slope(x).powi(2) + slope(-x).powi(2);
        nodes.iter().map(|(x, weight)| weight * sum_squared_slopes(x * self.input_magnitude)).sum()
    }

    /// Returns the sums that compute the core, at `scale`, from an input at `level`. The last sum is the result.
    pub fn compile(&self, ring: &RingParameters, level: usize, scale: f64) -> Vec<ProductSum> {
        let input_scale = self.input_scale(ring, level, scale);
        let mut builder = ProgramBuilder { ring, sums: Vec::new(), power_scales: vec![input_scale] };
        if self.is_monic_quadratic() {
            builder.append_square(level);
            builder.sums[0].multiples.push((0, self.core[1]));
        } else {
            (0..self.depth() - 1).for_each(|squarings| builder.append_square(level - squarings));
            builder.append_polynomial(&self.core, level - self.depth(), scale);
        }
        builder.sums
    }
}

struct ProgramBuilder<'a> {
    ring: &'a RingParameters,
    sums: Vec<ProductSum>,
    /// The scales of x, x^2 and x^4, which are the first registers.
    power_scales: Vec<f64>,
}

impl ProgramBuilder<'_> {
    fn append_square(&mut self, level: usize) {
        let register = self.sums.len();
        let scale = self.power_scales[register].powi(2);
        self.sums.push(ProductSum {
            level,
            scale,
            products: vec![[register; 2]],
            multiples: Vec::new(),
            constant: 0.0,
        });
        self.power_scales.push(scale / self.ring.last_prime(level));
    }

    /// Appends the sums that compute a polynomial at exactly `level` and `scale`, and returns the result's register.
    ///
    /// It divides recursively by powers `x^(2^k)`: degree 7 becomes `(cubic) x^4 + (linear) x^2 + c1 x + c0`, and
    /// each bracket is a register of its own.
    fn append_polynomial(&mut self, mut coefficients: &[f64], level: usize, scale: f64) -> usize {
        let scale = scale * self.ring.last_prime(level + 1);
        let constant = coefficients[0];
        let mut sum =
            ProductSum { level: level + 1, scale, products: Vec::new(), multiples: Vec::new(), constant };
        while coefficients.len() > 1 {
            let power = (coefficients.len() - 1).ilog2() as usize;
            let (low, high) = coefficients.split_at(1 << power);
            match *high {
                [factor] => sum.multiples.push((power, factor)),
                _ => sum
                    .products
                    .push([power, self.append_polynomial(high, level + 1, scale / self.power_scales[power])]),
            }
            coefficients = trim_leading_zeros(low);
        }
        self.sums.push(sum);
        self.sums.len()
    }
}
