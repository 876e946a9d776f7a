//! Reads PatientID (0010,0020). It is not part of `DicomMetadata`, so that it never reaches the page.

use dicom_dictionary_std::tags;

use super::archive::extract_single_image;
use super::detection::Format;
use super::dicom::EncodedDataSet;
use crate::error::Error;

/// Returns the PatientID of a DICOM file, or of the only image in a ZIP file, without its padding.
///
/// The bytes are in the file's own character set. Another format, or an absent or empty element, gives `None`.
pub fn read_patient_id(file: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    match Format::detect(file, file.len() as u64)? {
        Format::Zip => read_patient_id(&extract_single_image(file)?),
        Format::Dicom => {
            let encoded = EncodedDataSet::from_file(file)?;
            let value = encoded.parse()?.get_bytes(None, tags::PATIENT_ID);
            let patient_id = value.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii();
            Ok((!patient_id.is_empty()).then(|| patient_id.to_vec()))
        }
        _ => Ok(None),
    }
}
