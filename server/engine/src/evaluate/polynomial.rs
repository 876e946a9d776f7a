//! Evaluates a compiled polynomial on a ciphertext.

use veilray_ckks::{Backend, KeySpec};

use super::keys::EvaluationKeys;
use crate::compile::ProductSum;

pub(super) struct PolynomialEvaluator {
    instructions: Vec<Instruction>,
}

struct Instruction {
    /// Absent if the sum has no ciphertext products.
    relinearisation_key: Option<KeySpec>,
    sum: ProductSum,
}

impl PolynomialEvaluator {
    pub fn new(sums: Vec<ProductSum>, get_key: impl Fn(&ProductSum) -> Option<KeySpec>) -> Self {
        Self {
            instructions: sums
                .into_iter()
                .map(|sum| Instruction { relinearisation_key: get_key(&sum), sum })
                .collect(),
        }
    }

    pub fn is_identity(&self) -> bool {
        self.instructions.is_empty()
    }

    pub fn evaluate<B: Backend>(
        &self,
        backend: &B,
        input: B::Ciphertext,
        keys: &EvaluationKeys<B>,
    ) -> B::Ciphertext {
        let mut registers = vec![input];
        for Instruction { relinearisation_key, sum } in &self.instructions {
            let inputs: Vec<_> = sum.multiples.iter().map(|&(register, _)| &registers[register]).collect();
            let row = sum.multiples.iter().map(|&(_, factor)| factor).enumerate().collect();
            let mut linear_part =
                backend.linear_combinations(sum.level, sum.scale, &inputs, &[row]).remove(0);
            backend.add_constant(&mut linear_part, sum.constant);
            let result = match *relinearisation_key {
                Some(spec) => {
                    let pairs: Vec<_> =
                        sum.products.iter().map(|pair| pair.map(|register| &registers[register])).collect();
                    backend.mod_down_and_rescale(backend.multiply_and_relinearise(
                        linear_part,
                        &pairs,
                        keys.get_key(spec),
                    ))
                }
                None => backend.rescale(&linear_part, sum.level - 1),
            };
            registers.push(result);
        }
        registers.pop().expect("register 0 holds the input")
    }
}
