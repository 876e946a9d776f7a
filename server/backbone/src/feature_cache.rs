//! A disk cache of features: one file for each image, named by a hash of its pixels and of the backbone's weights.
//!
//! A file holds [`MAGIC`], the features as little-endian `f32`s, and the BLAKE3 hash of both.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use veilray_protocol::{Backbone, Digest};

use crate::error::Error;

const MAGIC: &[u8] = b"veilray features 1\n";

pub(crate) struct FeatureCache {
    pub directory: PathBuf,
}

pub(crate) struct CacheEntry<'a> {
    directory: &'a Path,
    path: PathBuf,
}

impl FeatureCache {
    pub fn get_entry(&self, backbone: Backbone, image: &[f32]) -> CacheEntry<'_> {
        let hash = blake3::keyed_hash(&backbone.weights_digest.0, bytemuck::cast_slice(image));
        CacheEntry { directory: &self.directory, path: self.directory.join(hash.to_hex().as_str()) }
    }
}

impl CacheEntry<'_> {
    /// Returns `None` if the file is missing or corrupt.
    pub fn read_features(&self) -> Option<Vec<f32>> {
        let bytes = fs::read(&self.path).ok()?;
        let (body, _) =
            bytes.split_last_chunk().filter(|(body, checksum)| Digest::hash_bytes(body).0 == **checksum)?;
        Some(body.strip_prefix(MAGIC)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub fn write_features(&self, features: &[f32]) -> Result<(), Error> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(features.iter().flat_map(|feature| feature.to_le_bytes()));
        bytes.extend(Digest::hash_bytes(&bytes).0);
        self.write_private_file(&bytes)
            .map_err(|reason| Error::WriteCache { directory: self.directory.into(), reason })
    }

    /// Features reveal much of an image, and a file's name reveals that the image was processed. So only the owner can
    /// read the file or list the directory.
    fn write_private_file(&self, bytes: &[u8]) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(self.directory)?;
        let mut file = NamedTempFile::new_in(self.directory)?;
        file.write_all(bytes)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;
    use veilray_protocol::BackboneKind;

    use super::*;

    const BACKBONE: Backbone = Backbone { kind: BackboneKind::Vgg16, weights_digest: Digest([1; 32]) };
    const IMAGE: &[f32] = &[0.25, 0.5, 0.75];
    const FEATURES: &[f32] = &[1.0, -2.0];

    fn create_filled_cache(parent: &TempDir) -> FeatureCache {
        let cache = FeatureCache { directory: parent.path().join("features") };
        cache.get_entry(BACKBONE, IMAGE).write_features(FEATURES).unwrap();
        cache
    }

    #[test]
    fn features_round_trip() {
        let parent = TempDir::new().unwrap();
        assert_eq!(
            create_filled_cache(&parent).get_entry(BACKBONE, IMAGE).read_features().unwrap(),
            FEATURES
        );
    }

    #[test]
    fn other_weights_miss_the_cache() {
        let parent = TempDir::new().unwrap();
        let other_backbone = Backbone { weights_digest: Digest([2; 32]), ..BACKBONE };
        assert_eq!(create_filled_cache(&parent).get_entry(other_backbone, IMAGE).read_features(), None);
    }

    #[test]
    fn corrupt_file_misses_the_cache() {
        let parent = TempDir::new().unwrap();
        let cache = create_filled_cache(&parent);
        let entry = cache.get_entry(BACKBONE, IMAGE);
        let mut bytes = fs::read(&entry.path).unwrap();
        bytes[MAGIC.len()] ^= 1;
        fs::write(&entry.path, bytes).unwrap();
        assert_eq!(entry.read_features(), None);
    }
}
