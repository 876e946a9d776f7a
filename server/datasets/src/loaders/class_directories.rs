//! Loads a directory with the layout `SPLIT/CLASS/IMAGE`, `CLASS/IMAGE` or `IMAGE`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use veilray_sdk::files::escape_path;

use super::file_listing::list_files;
use crate::dataset::Dataset;
use crate::error::Error;
use crate::example::Example;
use crate::spec::Split;

struct ImageFile {
    path: PathBuf,
    /// The directories between the data set's root and the file, outermost first.
    directory_names: Vec<String>,
}

impl ImageFile {
    fn new(path: PathBuf, root: &Path) -> Self {
        let relative_path = path.strip_prefix(root).expect("a listed path starts with the root");
        let directory_names = relative_path.parent().into_iter().flatten().map(escape_path).collect();
        Self { path, directory_names }
    }

    fn get_split(&self) -> Option<Split> {
        Split::from_name(self.directory_names.first()?)
    }
}

pub(super) fn load_dataset(root: &Path, split: Split) -> Result<Dataset, Error> {
    let mut files: Vec<_> = list_files(root)?.into_iter().map(|path| ImageFile::new(path, root)).collect();
    let has_splits = files.iter().any(|file| file.get_split().is_some());
    if has_splits {
        files.retain(|file| file.get_split().is_some_and(|file_split| split.includes(file_split)));
    }
    let class_depth = usize::from(has_splits);
    let class_names: BTreeSet<_> =
        files.iter().filter_map(|file| file.directory_names.get(class_depth)).collect();
    let class_names: Vec<_> = class_names.into_iter().cloned().collect();
    let create_example = |file: &ImageFile| {
        let class_index =
            file.directory_names.get(class_depth).and_then(|name| class_names.binary_search(name).ok());
        Example::from_file(&file.path, class_index.map(|index| vec![index]))
    };
    let examples = files.iter().map(create_example).collect();
    Ok(Dataset { path: root.into(), class_names: Some(class_names), examples, has_splits })
}
