//! The packing and the sigmoid approximation of regression jobs.

use std::collections::BTreeSet;

use proptest::prelude::*;
use veilray_protocol::regression::*;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn every_cell_has_exactly_one_slot(row_count in 1..9000usize, column_count in 1..20usize) {
        let shape = TableShape::padded_for(JobKind::Fit, row_count, column_count).unwrap();
        let cells: BTreeSet<_> = (0..shape.get_ciphertext_count())
            .flat_map(|index| (0..SLOT_COUNT).map(move |slot| shape.get_cell_index(index, slot)))
            .collect();
        prop_assert!(shape.row_count() >= row_count && shape.column_count() >= column_count);
        prop_assert_eq!(cells.len(), shape.row_count() * shape.column_count());
        prop_assert_eq!(cells.last(), Some(&CellIndex { row: shape.row_count() - 1, column: shape.column_count() - 1 }));
    }

    #[test]
    fn from_name_inverts_to_model_name(row_count in 1..9000usize, column_count in 1..20usize) {
        let shape = TableShape::padded_for(JobKind::Fit, row_count, column_count).unwrap();
        prop_assert_eq!(TableShape::from_name(&shape.to_model_name().to_string()), Some(shape));
    }

    #[test]
    fn chunks_cover_the_table(row_count in 1..9000usize, column_count in 1..=MAX_COLUMN_COUNT) {
        let shape = TableShape::padded_for(JobKind::Fit, row_count, column_count).unwrap();
        let ciphertexts_per_chunk = RegressionPlan::new(shape).chunk_schema.query_specs().len();
        prop_assert_eq!(ciphertexts_per_chunk * shape.chunk_count(), shape.get_ciphertext_count());
    }
}

#[test]
fn from_name_rejects_unpadded_and_oversized_shapes() {
    for name in
        ["fit~1000x16", "fit~1024x0", "fit~4096x4096", "score~8192x16", "fit~2097152x32", "other~1024x16"]
    {
        assert_eq!(TableShape::from_name(name), None, "{name}");
    }
}

/// By the equioscillation theorem, a minimax polynomial's error alternates between extrema of equal magnitude.
#[test]
fn the_sigmoid_approximation_equioscillates() {
    let compute_error = |step: i32| {
        let x = f64::from(step) * SIGMOID_RANGE / 1000.0;
        SIGMOID_COEFFICIENTS.iter().rfold(0.0, |sum, coefficient| sum * x + coefficient)
            - 1.0 / (1.0 + (-x).exp())
    };
    let errors: Vec<_> = (1..=1000).map(compute_error).collect();
    let extrema: Vec<_> = errors
        .chunk_by(|a, b| a.signum() == b.signum())
        .map(|same_sign| same_sign.iter().fold(0.0, |extremum, error| error.abs().max(extremum)))
        .collect();
    assert_eq!(extrema.len(), 4);
    assert!(extrema.iter().all(|extremum| (extremum - 0.0203).abs() < 1e-4), "{extrema:?}");
}
