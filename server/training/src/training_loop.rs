//! The non-private training loop: AdamW on a one-cycle schedule, with mixup, checkpoints and early stopping.

use std::path::Path;
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use veilray_datasets::ProgressStage;
use veilray_model::{EpochLosses, Network};
use veilray_protocol::Digest;

use crate::autodiff::{
    BatchGradient, InferenceResult, LabelledInput, LossFunction, compute_batch_gradient, run_inference,
};
use crate::checkpoint::{SelectedEpoch, TrainingState};
use crate::config::TrainingConfig;
use crate::error::Error;
use crate::observer::TrainingObserver;
use crate::optimiser::compute_one_cycle_factor;
use crate::parameters::Parameters;
use crate::sample::TrainingSample;

/// A batch has this many shards whatever the thread count, so that a seed gives the same model on any number of threads.
const SHARD_COUNT: usize = 2;
const INFERENCE_BATCH_SIZE: usize = 64;

pub(crate) struct TrainingLoop<'a> {
    pub config: &'a TrainingConfig,
    pub network: &'a Network,
    pub loss_function: LossFunction,
    pub seed: u64,
    pub observer: &'a dyn TrainingObserver,
}

pub(crate) struct FittedParameters {
    /// The selected epoch's, with frozen batch norms.
    pub parameters: Parameters,
    pub history: Vec<EpochLosses>,
    pub mean_epoch_ms: f64,
}

impl TrainingLoop<'_> {
    /// Trains on `samples`, resuming from `checkpoint_path` if that file exists.
    pub fn fit_parameters(
        &self,
        samples: &[TrainingSample],
        validation_inputs: &[LabelledInput],
        checkpoint_path: Option<&Path>,
    ) -> Result<FittedParameters, Error> {
        let run_digest = self.compute_run_digest(samples);
        let mut state = match checkpoint_path.filter(|path| path.exists()) {
            Some(path) => TrainingState::load_checkpoint(path, run_digest)?,
            None => TrainingState::new(run_digest, self.network),
        };
        let restored_epoch_count = state.history.len();
        let mut training_duration = Duration::ZERO;
        let stage = ProgressStage::start(self.observer, "epoch", self.config.optimiser.epoch_count);
        stage.advance(restored_epoch_count);
        while !self.is_finished(&state) {
            let start_time = Instant::now();
            let training_loss = self.train_epoch(&mut state, samples);
            training_duration += start_time.elapsed();
            if !training_loss.is_finite() {
                return Err(Error::Diverged { epoch: state.history.len() + 1 });
            }
            let parameters = state.running_statistics.freeze_batch_norms(&state.parameters);
            // `min` also replaces a NaN.
            let validation_loss =
                self.evaluate_inputs(&parameters, validation_inputs).mean_loss.min(f64::MAX);
            let is_best = state.history.iter().all(|epoch| validation_loss < epoch.validation_loss);
            if is_best || self.config.optimiser.keep_last_epoch {
                state.selected_epoch = Some(SelectedEpoch { index: state.history.len(), parameters });
            }
            state.history.push(EpochLosses { training_loss, validation_loss });
            if let Some(path) = checkpoint_path {
                state.save_checkpoint(path)?;
            }
            self.observer.report_epoch(training_loss, validation_loss, start_time.elapsed());
            stage.advance(1);
        }
        let executed_epoch_count = (state.history.len() - restored_epoch_count).max(1);
        Ok(FittedParameters {
            parameters: state.selected_epoch.expect("the first epoch is always selected").parameters,
            history: state.history,
            mean_epoch_ms: training_duration.as_secs_f64() * 1e3 / executed_epoch_count as f64,
        })
    }

    pub fn evaluate_inputs(&self, parameters: &Parameters, inputs: &[LabelledInput]) -> InferenceResult {
        let evaluate_batch = |batch: &[LabelledInput]| {
            let result = run_inference(self.network, parameters, batch, &self.loss_function);
            (result.mean_loss * batch.len() as f64, result.logits)
        };
        let (losses, logits): (Vec<_>, Vec<_>) =
            inputs.par_chunks(INFERENCE_BATCH_SIZE).map(evaluate_batch).unzip();
        InferenceResult {
            mean_loss: losses.iter().sum::<f64>() / inputs.len() as f64,
            logits: logits.concat(),
        }
    }

    /// Augments `sample` as a deterministic function of the seed, `epoch_index` and `sample_index`.
    pub fn augment_sample(
        &self,
        sample: &TrainingSample,
        epoch_index: usize,
        sample_index: usize,
    ) -> LabelledInput {
        let mut rng = self.create_stream_rng(epoch_index, sample_index + 1);
        LabelledInput {
            input: sample.source.generate_input(self.config, &mut rng),
            targets: sample.targets.clone(),
        }
    }

    fn is_finished(&self, state: &TrainingState) -> bool {
        let epoch_count = state.history.len();
        let stale_epoch_count =
            state.selected_epoch.as_ref().map(|selected| epoch_count - 1 - selected.index);
        epoch_count >= self.config.optimiser.epoch_count
            || stale_epoch_count
                .zip(self.config.optimiser.patience)
                .is_some_and(|(count, patience)| count >= patience)
    }

    /// Returns the mean training loss. An incomplete last batch is dropped.
    fn train_epoch(&self, state: &mut TrainingState, samples: &[TrainingSample]) -> f64 {
        let config = &self.config.optimiser;
        let epoch_index = state.history.len();
        let mut sample_order: Vec<_> = (0..samples.len()).collect();
        sample_order.shuffle(&mut self.create_stream_rng(epoch_index, 0));
        let batches = sample_order.chunks_exact(config.batch_size.min(samples.len()));
        let batch_count = batches.len();
        let mut mean_loss = 0.0;
        for (batch_index, batch) in batches.enumerate() {
            let compute_shard = |indices: &[usize]| {
                let mut inputs: Vec<_> = indices
                    .iter()
                    .map(|&index| self.augment_sample(&samples[index], epoch_index, index))
                    .collect();
                self.apply_mixup(
                    &mut inputs,
                    self.create_stream_rng(epoch_index, samples.len() + 1 + indices[0]),
                );
                compute_batch_gradient(self.network, &state.parameters, &inputs, &self.loss_function)
            };
            let shards: Vec<_> =
                batch.par_chunks(batch.len().div_ceil(SHARD_COUNT)).map(compute_shard).collect();
            mean_loss +=
                shards.iter().map(|shard| shard.loss).sum::<f64>() / (shards.len() * batch_count) as f64;
            for shard in &shards {
                state.running_statistics.add_batch(&shard.statistics);
            }
            let schedule_factor = compute_one_cycle_factor(
                epoch_index * batch_count + batch_index + 1,
                config.epoch_count.saturating_mul(batch_count),
            );
            state.optimiser.update_parameters(
                self.network,
                &mut state.parameters,
                &average_gradients(&shards),
                config.learning_rate * schedule_factor,
                config.weight_decay,
            );
        }
        mean_loss
    }

    /// Mixup (Zhang et al., 2018): interpolates each input and its targets towards the next by a random weight.
    fn apply_mixup(&self, batch: &mut [LabelledInput], mut rng: ChaCha8Rng) {
        let max_weight = self.config.augmentation.mixup_max_weight;
        if max_weight == 0.0 {
            return;
        }
        for index in 1..batch.len() {
            let [current, next] =
                batch.get_disjoint_mut([index - 1, index]).expect("the indices are distinct");
            let weight = max_weight * rng.random::<f32>().powi(2);
            let values = current.input.iter_mut().chain(&mut current.targets);
            for (value, next_value) in values.zip(next.input.iter().chain(&next.targets)) {
                *value += weight * (next_value - *value);
            }
        }
    }

    /// Returns an independent generator, so that no draw depends on thread scheduling or on resuming.
    ///
    /// With `n` samples, stream 0 shuffles, streams `1..=n` augment, and the later ones draw mixup weights.
    fn create_stream_rng(&self, epoch_index: usize, stream_index: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream((epoch_index as u64).wrapping_add(1) << 32 | stream_index as u64);
        rng
    }

    /// Identifies the run for its checkpoint. It hashes the configuration as TOML, so no Rust identifier affects it.
    fn compute_run_digest(&self, samples: &[TrainingSample]) -> Digest {
        let sample_digests: Vec<_> =
            samples.par_iter().map(|sample| (sample.source.compute_digest(), &sample.targets)).collect();
        let identity = (
            self.config.to_toml(),
            self.config.backbone,
            self.seed,
            self.network.output_count(),
            sample_digests,
        );
        Digest::hash_bytes(&postcard::to_vec(&identity).expect("the identity is serialisable"))
    }
}

fn average_gradients(shards: &[BatchGradient]) -> Vec<f32> {
    let weight = 1.0 / shards.len() as f32;
    let mut mean = vec![0.0; shards[0].gradient.len()];
    for shard in shards {
        mean.iter_mut().zip(&shard.gradient).for_each(|(mean, value)| *mean += weight * value);
    }
    mean
}
