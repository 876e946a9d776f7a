//! The flag that names a plot's file.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use veilray_storage::{Visibility, create_temp_file, replace_file};

#[derive(clap::Args)]
pub struct PlotArg {
    /// The plot to write [default: the command's name, with .svg]
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
}

impl PlotArg {
    /// Returns the plot's path. It fails now, and not after the computation, if the file cannot be written.
    pub fn resolve_path(&self, default_name: &str) -> Result<PathBuf> {
        let path = self.plot.clone().unwrap_or(default_name.into());
        ensure!(
            path.extension().is_some_and(|extension| extension == "svg"),
            "--plot takes a name that ends in .svg"
        );
        create_temp_file(&path, Visibility::Default)?;
        Ok(path)
    }
}

pub fn write_plot(path: &Path, svg: &str) -> Result<()> {
    replace_file(path, svg.as_bytes(), Visibility::Default)?;
    eprintln!("Wrote {}", path.display());
    Ok(())
}
