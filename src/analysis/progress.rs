//! Progress callbacks for operations that make many requests.

/// Starts to report an operation, given its label and its number of steps.
pub type StartProgress = fn(&'static str, usize) -> Progress;

/// An operation in progress. Dropping it ends the report.
pub struct Progress(Box<dyn Fn() + Send + Sync>);

impl Progress {
    pub fn new(on_step: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Box::new(on_step))
    }

    /// Reports that one step is complete.
    pub fn advance(&self) {
        self.0();
    }
}
