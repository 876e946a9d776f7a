//! Finds a backbone's weights on disk, or downloads them at a pinned revision and verifies their hash.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use veilray_backbone::FeatureExtractor;
use veilray_protocol::{BackboneKind, InputSpec};
use veilray_storage::{Visibility, create_temp_file};

use crate::error::Error;

/// The hub that weights are downloaded from by default.
pub const DEFAULT_HUB_URL: &str = "https://huggingface.co";
const FILE_NAME: &str = "model.safetensors";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);
const CHUNK_BYTES: usize = 1 << 16;

/// The state of a download. It is first reported with no bytes received.
pub struct DownloadProgress<'a> {
    /// The repository's name under `timm/`.
    pub name: &'static str,
    /// Where the weights will be.
    pub path: &'a Path,
    /// The bytes so far.
    pub received_bytes: u64,
    /// The size of the weights file.
    pub total_bytes: u64,
}

type ProgressCallback = Arc<dyn Fn(DownloadProgress) + Send + Sync>;

/// Where backbones' weights come from. The default has no location, so it serves only models without a backbone.
#[derive(Clone, Default)]
pub struct BackboneStore {
    /// A `model.safetensors`, or a directory that holds it. With it, nothing is downloaded.
    pub weights_path: Option<PathBuf>,
    /// Where downloaded weights are kept.
    pub cache_directory: Option<PathBuf>,
    /// Where they are downloaded from, if not [`DEFAULT_HUB_URL`].
    pub hub_url: Option<String>,
    /// Is called as a download advances.
    pub on_download: Option<ProgressCallback>,
}

impl BackboneStore {
    /// Loads the backbone that `spec` names, and checks that its weights are those that the model was trained on.
    pub fn load_for_input(&self, spec: &InputSpec) -> Result<FeatureExtractor, Error> {
        let extractor = self.load_backbone(spec.backbone.map(|backbone| backbone.kind))?;
        if extractor.backbone() == spec.backbone { Ok(extractor) } else { Err(Error::BackboneMismatch) }
    }

    /// Loads a backbone of `kind` or, without one, an extractor that passes pixels through.
    pub fn load_backbone(&self, kind: Option<BackboneKind>) -> Result<FeatureExtractor, Error> {
        let Some(kind) = kind else { return Ok(FeatureExtractor::default()) };
        let pinned = PinnedWeights::from_kind(kind);
        let name = pinned.name;
        let path = match &self.weights_path {
            Some(directory) if directory.join(name).is_dir() => directory.join(name).join(FILE_NAME),
            Some(directory) if directory.is_dir() => directory.join(FILE_NAME),
            Some(file) => file.clone(),
            None => self.cache_directory.as_ref().ok_or(Error::NoCacheDirectory)?.join(name).join(FILE_NAME),
        };
        if self.weights_path.is_none() && !path.exists() {
            self.download_weights(&pinned, &path)
                .map_err(|error| Error::DownloadFailed { name, reason: error.to_string() })?;
        }
        Ok(FeatureExtractor::load(kind, &path)?)
    }

    /// Makes `extractor` cache the features of a data set that will be read again.
    ///
    /// The features of data that `is_private` are never cached, since no privacy guarantee covers those files.
    pub fn add_feature_cache(
        &self,
        extractor: FeatureExtractor,
        is_private: bool,
    ) -> Result<FeatureExtractor, Error> {
        if extractor.backbone().is_none() || is_private {
            return Ok(extractor);
        }
        let cache_directory = self.cache_directory.as_ref().ok_or(Error::NoCacheDirectory)?;
        Ok(extractor.with_cache_directory(cache_directory.join("features")))
    }

    /// Writes `path` only if the download has the pinned hash. Redirects are followed, since the hub uses a CDN.
    fn download_weights(
        &self,
        pinned: &PinnedWeights,
        path: &Path,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let report_progress = |received_bytes| {
            if let Some(callback) = &self.on_download {
                callback(DownloadProgress {
                    name: pinned.name,
                    path,
                    received_bytes,
                    total_bytes: pinned.byte_count,
                });
            }
        };
        report_progress(0);
        let hub_url = self.hub_url.as_deref().unwrap_or(DEFAULT_HUB_URL).trim_end_matches('/');
        let url = format!("{hub_url}/timm/{}/resolve/{}/{FILE_NAME}", pinned.name, pinned.revision);
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(DOWNLOAD_TIMEOUT));
        // One byte past the pinned size is enough to change the hash of a longer file.
        let mut body = Agent::from(config.build())
            .get(url)
            .call()?
            .into_body()
            .into_reader()
            .take(pinned.byte_count + 1);
        let mut file = create_temp_file(path, Visibility::Default)?;
        let mut hasher = blake3::Hasher::new();
        let mut buffer = vec![0; CHUNK_BYTES];
        while let length @ 1.. = body.read(&mut buffer)? {
            file.write_all(&buffer[..length])?;
            report_progress(hasher.update(&buffer[..length]).count());
        }
        let actual_hash = hasher.finalize().to_hex();
        if actual_hash.as_str() != pinned.blake3 {
            let expected_hash = pinned.blake3;
            return Err(format!("the download has the BLAKE3 hash {actual_hash}, expected {expected_hash}, so it was discarded").into());
        }
        file.persist(path)?;
        Ok(())
    }
}

/// The weights file in one of timm's repositories.
struct PinnedWeights {
    name: &'static str,
    revision: &'static str,
    byte_count: u64,
    blake3: &'static str,
}

impl PinnedWeights {
    fn from_kind(kind: BackboneKind) -> Self {
        match kind {
            BackboneKind::Resnet50 => Self {
                name: "resnet50.a1_in1k",
                revision: "767268603ca0cb0bfe326fa87277f19c419566ef",
                byte_count: 102_469_840,
                blake3: "03ac9df7755969a7512cbad8051211c25b1f13c648929ce5c5df1a25ba5bffb3",
            },
            BackboneKind::Vgg16 => Self {
                name: "vgg16.tv_in1k",
                revision: "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
                byte_count: 553_432_986,
                blake3: "26600b48b410015aa1fd5797c13545c92197150673a38418e3b93d9129586070",
            },
        }
    }
}
