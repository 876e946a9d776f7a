//! Reads pretrained weights from a safetensors file, one tensor at a time, so that unused tensors are never loaded.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use veilray_protocol::Digest;

use crate::error::Error;

const MAX_HEADER_BYTES: u64 = 1_000_000;
const MAX_TENSOR_BYTES: usize = 100_000_000;

/// An open safetensors file. Its methods' errors are the `reason` of [`Error::InvalidWeights`].
pub struct WeightsFile {
    file: File,
    header: Metadata,
    /// The file offset of the first tensor.
    data_offset: u64,
    hasher: blake3::Hasher,
}

impl WeightsFile {
    /// Opens `path`, and calls `build_network` on it. `network_name` names the expected architecture in errors.
    pub fn read_network<T>(
        path: &Path,
        network_name: &str,
        build_network: impl FnOnce(&mut Self) -> Result<T, String>,
    ) -> Result<T, Error> {
        let file = File::open(path).map_err(|reason| Error::ReadFile { path: path.into(), reason })?;
        let to_error =
            |reason| Error::InvalidWeights { path: path.into(), network_name: network_name.into(), reason };
        let mut weights_file = Self::from_file(file).map_err(|error| to_error(error.to_string()))?;
        build_network(&mut weights_file).map_err(to_error)
    }

    fn from_file(mut file: File) -> io::Result<Self> {
        let mut header_length = [0; 8];
        file.read_exact(&mut header_length)?;
        let mut header = Vec::new();
        (&file).take(u64::from_le_bytes(header_length).min(MAX_HEADER_BYTES)).read_to_end(&mut header)?;
        let data_offset = file.stream_position()?;
        Ok(Self {
            file,
            header: serde_json::from_slice(&header)?,
            data_offset,
            hasher: blake3::Hasher::new(),
        })
    }

    /// Reads the values of the `float32` tensor `name`.
    pub fn read_tensor(&mut self, name: &str) -> Result<Vec<f32>, String> {
        let tensor = self.header.info(name).filter(|tensor| tensor.dtype == Dtype::F32);
        let (start, end) = tensor.ok_or_else(|| format!("it has no float32 tensor {name}"))?.data_offsets;
        let length = end.checked_sub(start).filter(|&length| length <= MAX_TENSOR_BYTES);
        let mut bytes =
            vec![0; length.ok_or_else(|| format!("tensor {name} exceeds {MAX_TENSOR_BYTES} bytes"))?];
        self.file
            .seek(SeekFrom::Start(self.data_offset.saturating_add(start as u64)))
            .and_then(|_| self.file.read_exact(&mut bytes))
            .map_err(|error| format!("cannot read tensor {name}: {error}"))?;
        self.hasher.update(&bytes);
        Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// Like [`Self::read_tensor`], and requires `expected_length` finite values.
    pub(crate) fn read_checked_tensor(
        &mut self,
        name: &str,
        expected_length: usize,
    ) -> Result<Vec<f32>, String> {
        let values = self.read_tensor(name)?;
        if values.len() != expected_length {
            return Err(format!("tensor {name} has {} values; expected {expected_length}", values.len()));
        }
        match values.iter().find(|value| !value.is_finite()) {
            Some(value) => Err(format!("tensor {name} contains {value}; expected finite values")),
            None => Ok(values),
        }
    }

    /// Hashes the tensors read so far, in the order of reading. Models store this digest, so that order is fixed.
    pub(crate) fn compute_digest(&self) -> Digest {
        Digest(self.hasher.finalize().into())
    }
}
