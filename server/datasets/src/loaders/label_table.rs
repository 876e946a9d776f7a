//! Loads a CSV file of labels and the directory of images that it refers to, as in NIH ChestX-ray14.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use csv::StringRecord;
use veilray_sdk::files::escape_path;

use super::file_listing::list_files;
use crate::csv_table::{CsvRow, CsvText, RowError};
use crate::dataset::Dataset;
use crate::error::Error;
use crate::example::Example;
use crate::labels::is_no_finding;
use crate::spec::{DatasetSpec, Split};
use crate::text::{compose_text, is_missing, simplify_name};

// Default column names, simplified, in order of preference.
const IMAGE_COLUMNS: [&str; 7] = ["image", "imageindex", "imageid", "file", "filename", "path", "id"];
const LABEL_COLUMNS: [&str; 7] =
    ["label", "labels", "findinglabels", "finding", "findings", "class", "diagnosis"];
const PATIENT_COLUMNS: [&str; 4] = ["patient", "patientid", "subject", "subjectid"];
const SPLIT_COLUMNS: [&str; 2] = ["split", "set"];

pub(super) fn load_dataset(spec: &DatasetSpec, split: Split) -> Result<Dataset, Error> {
    let path = &spec.path;
    let text = CsvText::read(path)?;
    let image_index = ImageIndex::new(spec.resolve_image_directory())?;
    let (columns, table) = text
        .iter_candidate_tables()
        .find_map(|table| Some((ColumnIndices::from_header(&table.header, spec)?, table)))
        .ok_or_else(|| Error::MissingColumns { path: path.clone() })?;
    if let Some(name) = &spec.patient_column
        && columns.patient.is_none()
    {
        return Err(Error::invalid_data(path, format!("there is no column {name:?}")));
    }
    let mut parser = RowParser {
        path,
        header: &table.header,
        columns,
        image_index: &image_index,
        row_numbers: HashMap::new(),
    };
    let records = table
        .iter_rows()
        .map(|row| parser.parse_row(&row.map_err(|error| Error::invalid_data(path, error))?))
        .collect::<Result<_, _>>()?;
    Ok(build_dataset(path, records, split))
}

/// Numbers the classes of all `records`, and keeps the examples in `split`.
fn build_dataset(path: &Path, mut records: Vec<LabelRecord>, split: Split) -> Dataset {
    let is_multi_label = records.iter().any(|record| record.labels.len() > 1);
    if is_multi_label {
        for record in &mut records {
            record.labels.retain(|label| !is_no_finding(label));
        }
    }
    let class_names: BTreeSet<_> = records.iter().flat_map(|record| &record.labels).collect();
    let class_names: Vec<_> = class_names.into_iter().cloned().collect();
    let has_splits = records.iter().any(|record| record.split.is_some());
    let examples = records
        .into_iter()
        .filter(|record| record.split.is_none_or(|record_split| split.includes(record_split)))
        .map(|record| {
            let class_indices =
                record.labels.iter().filter_map(|label| class_names.binary_search(label).ok());
            Example { class_indices: Some(class_indices.collect()), ..record.example }
        })
        .collect();
    Dataset { path: path.into(), class_names: Some(class_names), examples, has_splits }
}

/// A parsed row, before its labels are converted to class indices.
struct LabelRecord {
    example: Example,
    labels: BTreeSet<String>,
    split: Option<Split>,
}

struct ColumnIndices {
    image: usize,
    label: usize,
    patient: Option<usize>,
    split: Option<usize>,
}

impl ColumnIndices {
    /// Returns `None` if `header` lacks the image column or the label column.
    fn from_header(header: &StringRecord, spec: &DatasetSpec) -> Option<Self> {
        let find_index =
            |name: &str| header.iter().position(|cell| simplify_name(cell) == simplify_name(name));
        let find_column = |explicit_name: Option<&str>, default_names: &[&str]| match explicit_name {
            Some(name) => find_index(name),
            None => default_names.iter().find_map(|name| find_index(name)),
        };
        Some(Self {
            image: find_column(spec.image_column.as_deref(), &IMAGE_COLUMNS)?,
            label: find_column(spec.label_column.as_deref(), &LABEL_COLUMNS)?,
            patient: find_column(spec.patient_column.as_deref(), &PATIENT_COLUMNS),
            split: find_column(None, &SPLIT_COLUMNS),
        })
    }
}

struct RowParser<'a> {
    path: &'a Path,
    header: &'a StringRecord,
    columns: ColumnIndices,
    image_index: &'a ImageIndex<'a>,
    /// The row of each image file parsed so far, to detect duplicates.
    row_numbers: HashMap<&'a Path, u64>,
}

impl<'a> RowParser<'a> {
    fn parse_row(&mut self, row: &CsvRow) -> Result<LabelRecord, Error> {
        let image_name = self.require_cell(row, self.columns.image)?;
        let file = self.resolve_image(row, image_name)?;
        if let Some(first_row_number) = self.row_numbers.insert(file, row.number) {
            let reason = format!(
                "{image_name} is also on row {first_row_number}; use one row, with its labels as A|B"
            );
            return Err(self.create_row_error(row, reason));
        }
        let mut example = Example::from_file(file, None);
        if let Some(column_index) = self.columns.patient {
            example.patient_id = Some(self.require_cell(row, column_index)?.into());
            example.split_key = example.patient_id.clone();
        }
        let padded_cells = row.cells.iter().chain(std::iter::repeat(""));
        example.attributes =
            self.header.iter().map(simplify_name).zip(padded_cells.map(String::from)).collect();
        Ok(LabelRecord {
            example,
            labels: self.parse_labels(row)?,
            split: self.columns.split.map(|column_index| self.parse_split(row, column_index)).transpose()?,
        })
    }

    fn resolve_image(&self, row: &CsvRow, image_name: &str) -> Result<&'a Path, Error> {
        match self.image_index.find_files(image_name)[..] {
            [file] => Ok(file),
            [] => Err(Error::ImageNotFound {
                path: self.path.into(),
                row_number: row.number,
                image_name: image_name.into(),
                image_directory: self.image_index.directory.into(),
            }),
            [first, second, ..] => {
                let reason = format!(
                    "{image_name:?} matches both {} and {}; include its directory",
                    escape_path(first),
                    escape_path(second)
                );
                Err(self.create_row_error(row, reason))
            }
        }
    }

    fn parse_labels(&self, row: &CsvRow) -> Result<BTreeSet<String>, Error> {
        let cell = self.require_cell(row, self.columns.label)?;
        if is_missing(cell) {
            let reason = format!("the label {cell:?} is a missing value; label the image, or remove the row");
            return Err(self.create_row_error(row, reason));
        }
        Ok(cell.split('|').map(str::trim).filter(|label| !label.is_empty()).map(String::from).collect())
    }

    fn parse_split(&self, row: &CsvRow, column_index: usize) -> Result<Split, Error> {
        let name = self.require_cell(row, column_index)?;
        Split::from_name(name).ok_or_else(|| {
            self.create_row_error(row, format!("the split {name:?} is not train, val or test"))
        })
    }

    fn require_cell<'r>(&self, row: &'r CsvRow, column_index: usize) -> Result<&'r str, Error> {
        let cell = row.cells.get(column_index).filter(|cell| !cell.is_empty());
        cell.ok_or_else(|| self.create_row_error(row, format!("{:?} is empty", &self.header[column_index])))
    }

    fn create_row_error(&self, row: &CsvRow, reason: String) -> Error {
        Error::invalid_data(self.path, RowError { row_number: row.number, reason })
    }
}

/// The files under a directory, keyed by NFC file name both with and without its extension.
struct ImageIndex<'a> {
    directory: &'a Path,
    files_by_name: HashMap<String, Vec<PathBuf>>,
}

impl<'a> ImageIndex<'a> {
    fn new(directory: &'a Path) -> Result<Self, Error> {
        let mut files_by_name = HashMap::<_, Vec<_>>::new();
        for file in list_files(directory)? {
            let names: BTreeSet<_> = file.file_name().into_iter().chain(file.file_stem()).collect();
            for name in names {
                files_by_name.entry(compose_text(&escape_path(name))).or_default().push(file.clone());
            }
        }
        Ok(Self { directory, files_by_name })
    }

    /// Returns the files whose paths end with `suffix`, which may use `/` or `\` and may omit the extension.
    fn find_files(&self, suffix: &str) -> Vec<&Path> {
        let suffix = compose_text(&suffix.replace('\\', "/"));
        let suffix = suffix.trim_start_matches("./");
        let (parent_suffix, name) = suffix.rsplit_once('/').unwrap_or(("", suffix));
        let has_matching_parent = |file: &&Path| {
            file.parent()
                .is_some_and(|parent| Path::new(&compose_text(&escape_path(parent))).ends_with(parent_suffix))
        };
        self.files_by_name
            .get(name)
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
            .filter(has_matching_parent)
            .collect()
    }
}
