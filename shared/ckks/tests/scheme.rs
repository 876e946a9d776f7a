//! Compares each backend operation with plaintext arithmetic, and the noise with its formula.

use proptest::prelude::*;
use veilray_ckks::*;

const CHAIN: [u32; 6] = [1073479681, 1072496641, 1071513601, 1070727169, 1069219841, 1068564481];
const SLOT_COUNT: usize = 64;
/// At this scale, one prime holds slot values up to 16.
const SCALE: f64 = (1 << 25) as f64;
const TOLERANCE: f64 = 2e-3;
/// The noise tests use a full-size ring, so that the sample deviation is accurate.
const NOISE_DEGREE: f64 = 8192.0;
/// The coefficient variance that rounding a body and a mask adds, under a uniform ternary secret.
const ROUNDING_VARIANCE: f64 = (1.0 + NOISE_DEGREE * 2.0 / 3.0) / 12.0;

struct Fixture {
    context: Context,
    secret_key: SecretKey,
}

impl Fixture {
    fn new(slot_count: usize) -> Self {
        let context = Context::new(2 * slot_count, &CHAIN).unwrap();
        Self { secret_key: SecretKey::generate(&context).unwrap(), context }
    }

    fn backend(&self) -> CpuBackend<'_> {
        CpuBackend::new(&self.context)
    }

    fn encode(&self, values: &[f64], level: usize, scale: f64) -> Plaintext {
        Plaintext::encode(&self.context, values, level, scale).unwrap()
    }

    fn encrypt(&mut self, values: &[f64], level: usize, scale: f64) -> Ciphertext {
        self.secret_key.encrypt(&self.context, values, level, scale).unwrap().expand(&self.context, scale)
    }

    fn decrypt(&self, ciphertext: &Ciphertext) -> Vec<f64> {
        let trimmed = ciphertext.trim(&self.context, self.context.slot_count());
        self.secret_key.decrypt(&self.context, &trimmed, ciphertext.scale()).to_vec()
    }

    fn generate_key(&mut self, spec: KeySpec) -> SwitchingKey {
        self.secret_key.generate_switching_key(&self.context, spec).unwrap().expand(&self.context, spec)
    }

    /// The scale that a rescale from `level` reduces to `SCALE`.
    fn product_scale(&self, level: usize) -> f64 {
        SCALE * self.context.last_prime(level)
    }

    /// Asserts that an encryption of zero has the slot noise that `coefficient_variance` predicts.
    fn assert_noise(&self, ciphertext: &Ciphertext, coefficient_variance: f64) {
        let expected = (coefficient_variance * NOISE_DEGREE / 2.0).sqrt();
        let noise: Vec<_> = self.decrypt(ciphertext).iter().map(|slot| slot * ciphertext.scale()).collect();
        let ratio = root_mean_square(&noise) / expected;
        assert!((0.85..1.15).contains(&ratio), "the noise is {ratio} times the prediction");
        // A biased rounding would concentrate in one slot.
        assert!(max_error(&noise, |_| 0.0) < 15.0 * expected);
    }
}

fn arbitrary_relinearisation_spec() -> impl Strategy<Value = KeySpec> {
    let kind = KeySwitchKind::Relinearisation;
    (2..CHAIN.len()).prop_flat_map(move |level| {
        (1..=CHAIN.len() - level).prop_flat_map(move |special_prime_count| {
            (1..=special_prime_count + 1).prop_map(move |digit_width| KeySpec {
                kind,
                level,
                special_prime_count,
                digit_width,
            })
        })
    })
}

fn arbitrary_vector() -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec(-1.0..1.0, SLOT_COUNT)
}

fn arbitrary_period() -> impl Strategy<Value = usize> {
    (0..6).prop_map(|bits| 1usize << bits)
}

fn max_error(actual: &[f64], expected: impl Fn(usize) -> f64) -> f64 {
    actual.iter().enumerate().map(|(slot, value)| (value - expected(slot)).abs()).fold(0.0, f64::max)
}

fn root_mean_square(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn linear_combinations_match_plaintext(a in arbitrary_vector(), b in arbitrary_vector()) {
        let mut fixture = Fixture::new(SLOT_COUNT);
        let inputs = [fixture.encrypt(&a, 2, SCALE), fixture.encrypt(&b, 3, SCALE)];
        let backend = fixture.backend();
        let rows = [vec![(1, 0.75), (0, -0.3)], vec![]];
        let sums = backend.linear_combinations(2, fixture.product_scale(2), &inputs.each_ref(), &rows);
        let decrypt_row = |row: usize| fixture.decrypt(&backend.rescale(&sums[row], 1));
        prop_assert!(max_error(&decrypt_row(0), |i| 0.75 * b[i] - 0.3 * a[i]) < TOLERANCE);
        prop_assert!(max_error(&decrypt_row(1), |_| 0.0) < TOLERANCE);
    }

    #[test]
    fn plaintext_additions_match_plaintext(a in arbitrary_vector(), b in arbitrary_vector(), constant in -1.0..1.0) {
        let mut fixture = Fixture::new(SLOT_COUNT);
        let mut sum = fixture.encrypt(&a, 1, SCALE);
        fixture.backend().add_plain(&mut sum, &fixture.encode(&b, 2, SCALE));
        fixture.backend().add_constant(&mut sum, constant);
        prop_assert!(max_error(&fixture.decrypt(&sum), |i| a[i] + b[i] + constant) < TOLERANCE);
    }

    #[test]
    fn public_key_encryption_decrypts_under_the_secret_key(a in arbitrary_vector()) {
        let mut fixture = Fixture::new(SLOT_COUNT);
        let zero = fixture.secret_key.encrypt(&fixture.context, &[0.0], 4, 1.0).unwrap();
        let public_key = PublicKey::new(&fixture.context, zero);
        let plaintext = fixture.encode(&a, 3, SCALE);
        let ciphertext = public_key.encrypt(&fixture.context, &plaintext, &mut SecretRng::new().unwrap());
        prop_assert!(max_error(&fixture.decrypt(&ciphertext), |i| a[i]) < TOLERANCE);
    }

    #[test]
    fn relinearised_products_match_plaintext(
        a in arbitrary_vector(),
        b in arbitrary_vector(),
        factor in -1.0..1.0,
        spec in arbitrary_relinearisation_spec(),
    ) {
        let mut fixture = Fixture::new(SLOT_COUNT);
        let scale = fixture.product_scale(spec.level);
        let x = fixture.encrypt(&a, spec.level, scale.sqrt());
        let y = fixture.encrypt(&b, 6, scale.sqrt());
        let key = fixture.generate_key(spec);
        let backend = fixture.backend();
        let addend = backend.linear_combinations(spec.level, scale, &[&y], &[vec![(0, factor)]]).remove(0);
        let sum = backend.multiply_and_relinearise(addend, &[[&x, &y], [&x, &x]], &key);
        let result = backend.mod_down_and_rescale(sum);
        prop_assert_eq!(result.level(), spec.level - 1);
        let expected = |i: usize| a[i] * b[i] + factor * b[i] + a[i] * a[i];
        prop_assert!(max_error(&fixture.decrypt(&result), expected) < TOLERANCE);
    }

    #[test]
    fn double_hoisted_rotations_match_plaintext(
        a in arbitrary_vector(),
        weights in arbitrary_vector(),
        steps in [1..SLOT_COUNT, 1..SLOT_COUNT, 1..SLOT_COUNT],
        spec in arbitrary_relinearisation_spec(),
    ) {
        let KeySpec { level, special_prime_count, .. } = spec;
        let mut fixture = Fixture::new(SLOT_COUNT);
        let scale = fixture.product_scale(level);
        let input = fixture.encrypt(&a, 6, scale.sqrt());
        let digit_width = spec.digit_width.min(special_prime_count);
        let baby_step_keys = [steps[0], steps[1]]
            .map(|steps| fixture.generate_key(KeySpec { kind: KeySwitchKind::Rotation(steps), digit_width, ..spec }));
        let giant_step_key = fixture.generate_key(KeySpec { kind: KeySwitchKind::Rotation(steps[2]), ..spec });
        let diagonal = fixture.encode(&weights, spec.extended_level(), scale.sqrt());

        let backend = fixture.backend();
        let input = backend.extend_basis(&input, level, special_prime_count);
        let mut rotations = backend.rotate_hoisted(&input, &baby_step_keys.each_ref());
        rotations.push(input);
        let terms: Vec<_> = rotations.iter().map(|rotation| (rotation, &diagonal)).collect();
        let mut sum = backend.create_accumulator(level, special_prime_count, scale);
        backend.multiply_accumulate(&mut sum, &terms);
        let result = backend.mod_down_and_rescale(backend.rotate_hoisted_and_add(&sum, &[&giant_step_key], &sum));

        let input_at = |slot: usize| a[slot % SLOT_COUNT];
        let sum_at = |i: usize| weights[i % SLOT_COUNT] * (input_at(i) + input_at(i + steps[0]) + input_at(i + steps[1]));
        prop_assert!(max_error(&fixture.decrypt(&result), |i| sum_at(i) + sum_at(i + steps[2])) < TOLERANCE);
    }

    #[test]
    fn short_vectors_repeat_over_all_slots(a in arbitrary_vector(), period in arbitrary_period()) {
        let mut fixture = Fixture::new(SLOT_COUNT);
        let ciphertext = fixture.encrypt(&a[..period], 2, SCALE);
        prop_assert!(max_error(&fixture.decrypt(&ciphertext), |i| a[i % period]) < TOLERANCE);
    }

    #[test]
    fn trim_averages_all_periods(a in arbitrary_vector(), period in arbitrary_period()) {
        let mut fixture = Fixture::new(SLOT_COUNT);
        let trimmed = fixture.encrypt(&a, 2, SCALE).trim(&fixture.context, period);
        let actual = fixture.secret_key.decrypt(&fixture.context, &trimmed, SCALE);
        let average = |i: usize| a[i..].iter().step_by(period).sum::<f64>() / (SLOT_COUNT / period) as f64;
        prop_assert_eq!(actual.len(), period);
        prop_assert!(max_error(&actual, average) < TOLERANCE);
    }
}

#[test]
fn wrong_key_decrypts_to_noise() {
    let ciphertext = Fixture::new(SLOT_COUNT).encrypt(&[0.0], 1, SCALE);
    assert!(root_mean_square(&Fixture::new(SLOT_COUNT).decrypt(&ciphertext)) > 10.0);
}

#[test]
fn each_encryption_has_a_fresh_seed() {
    let mut fixture = Fixture::new(SLOT_COUNT);
    let [a, b] = [(); 2].map(|()| fixture.secret_key.encrypt(&fixture.context, &[1.0], 1, SCALE).unwrap());
    assert!(a.seed != b.seed && a.body != b.body);
}

#[test]
fn fresh_noise_matches_its_formula() {
    let mut fixture = Fixture::new(NOISE_DEGREE as usize / 2);
    let fresh = fixture.encrypt(&[0.0], 4, 1.0);
    fixture.assert_noise(&fresh, NOISE_DEVIATION.powi(2));
}

#[test]
fn rescale_adds_one_rounding_for_any_number_of_primes() {
    let mut fixture = Fixture::new(NOISE_DEGREE as usize / 2);
    let fresh = fixture.encrypt(&[0.0], 4, 1.0);
    for level in [3, 1] {
        fixture.assert_noise(&fixture.backend().rescale(&fresh, level), ROUNDING_VARIANCE);
    }
}

#[test]
fn key_switching_noise_matches_its_formula() {
    let mut fixture = Fixture::new(NOISE_DEGREE as usize / 2);
    let fresh = fixture.encrypt(&[0.0], 4, 1.0);
    // Each digit is one prime wider than `P`, and the rescale divides that factor out.
    let key = fixture.generate_key(KeySpec {
        kind: KeySwitchKind::Rotation(1),
        level: 4,
        special_prime_count: 1,
        digit_width: 2,
    });
    let backend = fixture.backend();
    let rotated = backend.rotate_hoisted(&backend.extend_basis(&fresh, 4, 1), &[&key]).remove(0);
    let key_switch_variance = 4.0 * NOISE_DEGREE / 12.0 * NOISE_DEVIATION.powi(2);
    fixture.assert_noise(&backend.mod_down_and_rescale(rotated), key_switch_variance + ROUNDING_VARIANCE);
}

#[test]
fn context_rejects_an_invalid_degree() {
    assert_eq!(Context::new(100, &CHAIN).err(), Some(Error::InvalidDegree { degree: 100 }));
}

#[test]
fn context_rejects_repeated_short_and_ntt_unfriendly_primes() {
    for value in [CHAIN[0], 65537, CHAIN[0] + 2] {
        assert_eq!(
            Context::new(64, &[CHAIN[0], value]).err(),
            Some(Error::InvalidPrime { value, degree: 64 })
        );
    }
}
