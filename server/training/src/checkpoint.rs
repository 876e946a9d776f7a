//! The state of a training run, and the file from which an interrupted run resumes bit for bit.
//!
//! The file holds `CHECKPOINT_HEADER`, the state in postcard, and the hash of both.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use veilray_model::{EpochLosses, Network};
use veilray_protocol::Digest;

use crate::batch_norm::RunningStatistics;
use crate::error::Error;
use crate::optimiser::AdamW;
use crate::parameters::Parameters;

/// The version must change with the layout of [`TrainingState`], and with the definition of its `run_digest`.
const CHECKPOINT_HEADER: &[u8] = b"veilray checkpoint 2\n";

#[derive(Serialize, Deserialize)]
pub(crate) struct TrainingState {
    /// Identifies the configuration, the seed and the data.
    run_digest: Digest,
    pub parameters: Parameters,
    pub optimiser: AdamW,
    pub running_statistics: RunningStatistics,
    pub history: Vec<EpochLosses>,
    pub selected_epoch: Option<SelectedEpoch>,
}

/// The epoch whose parameters the run would return if it ended now.
#[derive(Serialize, Deserialize)]
pub(crate) struct SelectedEpoch {
    pub index: usize,
    /// With frozen batch norms.
    pub parameters: Parameters,
}

impl TrainingState {
    pub fn new(run_digest: Digest, network: &Network) -> Self {
        let parameters = Parameters::from_network(network);
        Self {
            run_digest,
            optimiser: AdamW::new(&parameters),
            parameters,
            running_statistics: RunningStatistics::new(network),
            history: Vec::new(),
            selected_epoch: None,
        }
    }

    /// Replaces the file atomically, so that an interruption leaves either the previous checkpoint or this one.
    pub fn save_checkpoint(&self, path: &Path) -> Result<(), Error> {
        let mut bytes = CHECKPOINT_HEADER.to_vec();
        postcard::to_extend(self, &mut bytes).expect("the state is serialisable");
        bytes.extend(Digest::hash_bytes(&bytes).0);
        let temp_path = path.with_added_extension("new");
        fs::write(&temp_path, bytes)
            .and_then(|()| fs::rename(&temp_path, path))
            .map_err(|error| Error::WriteCheckpoint { path: path.into(), error })
    }

    /// Fails unless the checkpoint belongs to the run that `run_digest` identifies.
    pub fn load_checkpoint(path: &Path, run_digest: Digest) -> Result<Self, Error> {
        let bytes = fs::read(path).map_err(|error| Error::ReadFile { path: path.into(), error })?;
        match Self::decode_checkpoint(&bytes) {
            Some(state) if state.run_digest == run_digest => Ok(state),
            Some(_) => Err(Error::CheckpointMismatch { path: path.into() }),
            None => Err(Error::InvalidCheckpoint { path: path.into() }),
        }
    }

    fn decode_checkpoint(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        if Digest::hash_bytes(body).0 != *checksum {
            return None;
        }
        postcard::from_bytes(body.strip_prefix(CHECKPOINT_HEADER)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use tempfile::{NamedTempFile, TempPath};

    use super::*;
    use crate::test_support::{build_test_network, parse_all_layers_config};

    const RUN_DIGEST: Digest = Digest([1; 32]);

    fn write_checkpoint() -> TempPath {
        let path = NamedTempFile::new().unwrap().into_temp_path();
        let state = TrainingState::new(RUN_DIGEST, &build_test_network(&parse_all_layers_config()));
        state.save_checkpoint(&path).unwrap();
        path
    }

    #[test]
    fn load_accepts_a_checkpoint_of_the_same_run() {
        assert!(TrainingState::load_checkpoint(&write_checkpoint(), RUN_DIGEST).is_ok());
    }

    #[test]
    fn load_rejects_a_checkpoint_of_another_run() {
        let result = TrainingState::load_checkpoint(&write_checkpoint(), Digest([2; 32]));
        assert!(matches!(result, Err(Error::CheckpointMismatch { .. })));
    }

    #[test]
    fn load_rejects_version_1_even_with_a_valid_checksum() {
        let path = write_checkpoint();
        let bytes = fs::read(&path).unwrap();
        let body = [b"veilray checkpoint 1\n", &bytes[CHECKPOINT_HEADER.len()..bytes.len() - 32]].concat();
        fs::write(&path, [&body[..], &Digest::hash_bytes(&body).0].concat()).unwrap();
        let result = TrainingState::load_checkpoint(&path, RUN_DIGEST);
        assert!(matches!(result, Err(Error::InvalidCheckpoint { .. })));
    }
}
