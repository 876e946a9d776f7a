//! The client's side of encrypted fitting and scoring.

use std::ops::Range;

use veilray_protocol::MIN_CHECK_SLOT_COUNT;
use veilray_protocol::regression::{
    CellIndex, JobKind, MOMENTUM_DENOMINATOR, MOMENTUM_NUMERATOR, SLOT_COUNT, TableShape,
};

use super::job::RegressionJob;
use super::nesterov::NesterovState;
use super::{DesignMatrix, FitOptions, FitResult, SigmoidKind};
use crate::answer_check::round_logits;
use crate::{Error, Transport};

/// Fitted weights are rounded to multiples of the reciprocal of this, which is far above their noise.
const WEIGHT_STEPS_PER_UNIT: f64 = 200.0;
/// The maximum error of a checked slot. A wrap-around changes a slot by 12 or more.
const CHECK_TOLERANCE: f64 = 0.01;

/// Fits weights to the signed rows of `matrix`. `on_epoch` is called with 0 after the upload, and with each epoch's
/// number after that epoch.
///
/// A step consumes every level, so each epoch is one round in which the client decrypts the weights and encrypts
/// them again. No request depends on their values, so a failed check is reported only after the last round.
pub async fn fit_encrypted(
    transport: &impl Transport,
    matrix: &DesignMatrix,
    options: FitOptions,
    mut on_epoch: impl FnMut(usize),
) -> Result<FitResult, Error> {
    let mut state = NesterovState::new(matrix, options.l2_penalty, SigmoidKind::Quintic);
    let shape = TableShape::padded_for(JobKind::Fit, matrix.get_row_count(), matrix.column_count())?;
    // The server's step is always the mean over the padded rows. Multiplying the rows by this gain and dividing the
    // weights by it gives any learning rate, and reveals neither that rate nor the number of rows.
    let gain = (state.learning_rate * shape.row_count() as f64 / matrix.get_row_count() as f64).sqrt();
    let mut job = RegressionJob::new(shape)?;
    let mut is_valid = true;
    let run_epochs = async {
        job.upload_table(transport, |cell| gain * matrix.get_padded_cell(cell.row, cell.column)).await?;
        on_epoch(0);
        for epoch in 1..=options.epoch_count {
            let query_slots = [
                pack_columns(shape, &state.lookahead, 1.0 / gain),
                pack_columns(shape, &state.decay_factors, 1.0),
                pack_columns(shape, &state.weights, 1.0 / gain),
            ];
            let answer_slots = job.send_query(transport, &query_slots).await?;
            let weight_slots = &answer_slots[0];
            let lookahead_slots = &answer_slots[1];
            is_valid &= is_momentum_step(&query_slots[2], weight_slots, lookahead_slots);
            state.apply_step(
                &unpack_columns(shape, weight_slots, gain, matrix.column_count()),
                &unpack_columns(shape, lookahead_slots, gain / MOMENTUM_DENOMINATOR, matrix.column_count()),
            );
            on_epoch(epoch);
        }
        Ok(())
    };
    let result = run_epochs.await;
    job.close(transport, result).await?;
    let mut fit_result = state.into_result();
    for weight in &mut fit_result.weights {
        // Adding zero turns -0, whose sign would come from the noise, into 0.
        *weight = (*weight * WEIGHT_STEPS_PER_UNIT).round() / WEIGHT_STEPS_PER_UNIT + 0.0;
    }
    is_valid.then_some(fit_result).ok_or(Error::RegressionCheckFailed)
}

/// Computes the margin of each row of `matrix` under `weights`.
///
/// Each padding row is a 1 followed by zeros, so its margin is the first weight, and it serves as a check. A failed
/// check is reported only after the last block, so that it changes no request.
pub async fn score_encrypted(
    transport: &impl Transport,
    matrix: &DesignMatrix,
    weights: &[f64],
) -> Result<Vec<f64>, Error> {
    const MAX_BLOCK_ROW_COUNT: usize = SLOT_COUNT - MIN_CHECK_SLOT_COUNT;
    let mut margins = Vec::new();
    let mut is_valid = true;
    for first_row in (0..matrix.get_row_count()).step_by(MAX_BLOCK_ROW_COUNT) {
        let rows = first_row..matrix.get_row_count().min(first_row + MAX_BLOCK_ROW_COUNT);
        let shape =
            TableShape::padded_for(JobKind::Score, rows.len() + MIN_CHECK_SLOT_COUNT, matrix.column_count())?;
        let mut job = RegressionJob::new(shape)?;
        let score_block = async {
            job.upload_table(transport, |cell| get_block_cell(matrix, &rows, cell)).await?;
            let answer_slots = job.send_query(transport, &[pack_columns(shape, weights, 1.0)]).await?;
            let (margin_slots, check_slots) = answer_slots[0][..shape.row_count()].split_at(rows.len());
            is_valid &= is_within_tolerance(check_slots, std::iter::repeat(weights[0]));
            margins.extend(margin_slots.iter().flat_map(|&margin| round_logits(vec![margin])));
            Ok(())
        };
        let result = score_block.await;
        job.close(transport, result).await?;
    }
    is_valid.then_some(margins).ok_or(Error::RegressionCheckFailed)
}

/// A cell of the block that holds `rows` of `matrix`, and then padding rows.
fn get_block_cell(matrix: &DesignMatrix, rows: &Range<usize>, CellIndex { row, column }: CellIndex) -> f64 {
    if row < rows.len() { matrix.get_padded_cell(rows.start + row, column) } else { f64::from(column == 0) }
}

/// Replicates `factor * values[column]` into every slot of each column.
fn pack_columns(shape: TableShape, values: &[f64], factor: f64) -> Vec<f64> {
    (0..SLOT_COUNT)
        .map(|slot| values.get(shape.get_weight_column(slot)).map_or(0.0, |value| value * factor))
        .collect()
}

/// The mean of the slots of each of the first `column_count` columns, times `factor`.
fn unpack_columns(shape: TableShape, slots: &[f64], factor: f64, column_count: usize) -> Vec<f64> {
    let slot_weight = factor * shape.column_count() as f64 / SLOT_COUNT as f64;
    let mut means = vec![0.0; shape.column_count()];
    for (slot, value) in slots.iter().enumerate() {
        means[shape.get_weight_column(slot)] += slot_weight * value;
    }
    means.truncate(column_count);
    means
}

/// Whether `lookahead`, which the server scales by the momentum's denominator, follows from the two weight vectors.
fn is_momentum_step(previous_weights: &[f64], next_weights: &[f64], lookahead: &[f64]) -> bool {
    let expected = next_weights.iter().zip(previous_weights).map(|(next, previous)| {
        (MOMENTUM_DENOMINATOR + MOMENTUM_NUMERATOR) * next - MOMENTUM_NUMERATOR * previous
    });
    is_within_tolerance(lookahead, expected)
}

/// Reads every slot, whatever the outcome.
fn is_within_tolerance(slots: &[f64], expected: impl Iterator<Item = f64>) -> bool {
    slots.iter().zip(expected).map(|(slot, expected)| (slot - expected).abs()).fold(0.0, f64::max)
        <= CHECK_TOLERANCE
}
