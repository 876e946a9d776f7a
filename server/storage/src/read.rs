//! Reads files within a size limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Error;

/// Reads the file at `path`, unless it has more than `max_bytes`.
pub fn read_file(path: &Path, max_bytes: usize) -> Result<Vec<u8>, Error> {
    let to_error = |error| Error::Read { path: path.into(), error };
    let file = File::open(path).map_err(to_error)?;
    let length = file.metadata().map_err(to_error)?.len();
    if length > max_bytes as u64 {
        return Err(Error::TooLarge { path: path.into(), length, max_bytes });
    }
    // The buffer never reallocates, so it leaves no stray copy of a secret key.
    let mut bytes = Vec::with_capacity(length as usize + 1);
    // A pipe has no length to check in advance, so one more byte shows that it exceeds the limit.
    file.take(max_bytes as u64 + 1).read_to_end(&mut bytes).map_err(to_error)?;
    if bytes.len() > max_bytes {
        return Err(Error::TooLarge { path: path.into(), length: bytes.len() as u64, max_bytes });
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn a_file_of_exactly_the_limit_is_read_whole() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"four").unwrap();
        assert_eq!(read_file(file.path(), 4).unwrap(), b"four");
    }

    #[cfg(unix)]
    #[test]
    fn a_stream_over_the_limit_is_rejected_and_not_truncated() {
        assert_matches!(read_file(Path::new("/dev/zero"), 4), Err(Error::TooLarge { max_bytes: 4, .. }));
    }
}
