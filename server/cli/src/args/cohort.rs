//! The flags that control cohort batching.

#[derive(clap::Args)]
pub struct CohortArgs {
    /// Give each image ciphertexts of its own, however many there are
    #[arg(long = "singly")]
    disable_cohorts: bool,
    /// The most memory for a batch of images that share ciphertexts, when it is evaluated in this process
    #[arg(long = "memory", value_name = "MB", default_value_t = 2000)]
    max_megabytes: u32,
}

impl CohortArgs {
    /// Zero disables cohorts.
    pub fn get_max_bytes(&self) -> usize {
        if self.disable_cohorts { 0 } else { self.max_megabytes as usize * 1_000_000 }
    }
}
