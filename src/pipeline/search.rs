//! Finding the records of one step.

use crate::error::{Error, Origin, Result, require};
use crate::pipeline::Pipeline;
use crate::pipeline::settings::Settings;

pub(crate) async fn records_of_step<T: Send + 'static>(
    pipeline: &Pipeline<T>,
    step: u64,
) -> Result<Vec<Origin>> {
    let has_steps = pipeline.settings.distributed(pipeline.stages()).is_some();
    require!(has_steps, "only a pipeline with `distribute` has steps to list")?;
    let settings = Settings {
        search: Some(step),
        shows_progress: false,
        stall_limit: None,
        ..pipeline.settings.clone()
    };
    let mut search = Pipeline::assemble(pipeline.plan.clone(), settings);
    let mut failure = None;
    while let Some(item) = search.next().await {
        failure = item.err().filter(Error::is_fatal);
    }
    match search.run().search.as_ref().and_then(|search| search.found.get()) {
        Some((found, origins)) if *found == step => Ok(origins.clone()),
        Some((first, _)) => Err(Error::setup(format!(
            "the checkpoint lies before step {first}, so it cannot tell of step {step}: resume from an earlier one"
        ))),
        None => {
            Err(failure
                .unwrap_or_else(|| Error::setup(format!("the data ends before step {step}"))))
        }
    }
}
