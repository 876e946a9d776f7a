//! Computes the dot product of two encrypted vectors on the smallest pinned parameter set.
//!
//! Run it with `cargo run --release -p veilray-protocol --example encrypted_dot_product`.

use veilray_ckks::{OperationError, SecretKey, VectorEvaluator};
use veilray_protocol::PARAMETER_SETS;

const DEPTH: usize = 1;
const ROTATION_STEPS: [usize; 2] = [1, 2];

fn main() -> Result<(), OperationError> {
    let context = PARAMETER_SETS[0].context();
    let mut secret_key = SecretKey::generate(context)?;
    let evaluator = VectorEvaluator::generate(context, &mut secret_key, DEPTH, &ROTATION_STEPS)?;

    let features = evaluator.encrypt(&mut secret_key, &[1.0, 2.0, 3.0, 4.0])?;
    let weights = evaluator.encrypt(&mut secret_key, &[0.5, -1.0, 2.0, 0.25])?;

    // Rotate-and-sum: after rotations by 1 and by 2, every slot holds the sum of all four products.
    let mut sum = evaluator.rescale(&evaluator.multiply(&features, &weights)?)?;
    for steps in ROTATION_STEPS {
        sum = evaluator.add(&sum, &evaluator.rotate(&sum, steps)?)?;
    }

    println!("dot product: {:.2} (expected 5.50)", evaluator.decrypt(&secret_key, &sum)?[0]);
    Ok(())
}
