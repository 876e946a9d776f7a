//! Logistic regression on a server that sees no row: the client's work before and after encrypted gradient descent.
//!
//! A [`TabularDataset`] (a CSV file) or a [`HeadDataset`] (an image model's features) gives a [`TrainTestSplit`], whose
//! [`fit_model`](TrainTestSplit::fit_model) returns a [`LogisticModel`]. The encrypted protocol itself is in
//! [`veilray_client::regression`].

mod categories;
mod column;
mod dates;
mod error;
mod fit;
mod head;
mod head_features;
mod in_process;
mod model;
mod number;
mod raw_table;
mod score;
mod split;
mod table_error;
mod tabular;
mod target;

pub use error::Error;
pub use fit::{FitEvaluation, FitReport};
pub use head::HeadDataset;
pub use head_features::{HeadFeatureOptions, HeadFeatures, ImageWarning, compute_head_features};
pub use in_process::InProcessTransport;
pub use model::{BaseModel, LogisticModel, MODEL_FORMAT_VERSION, ModelFileError};
pub use number::DecimalSeparator;
pub use score::ScoredRow;
pub use split::TrainTestSplit;
pub use table_error::{CellError, TableError};
pub use tabular::{PreprocessingReport, TableSpec, TabularDataset};
