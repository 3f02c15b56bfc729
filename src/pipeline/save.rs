//! Making a pipeline's checkpoint.

use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::folder::{CheckpointFolder, Saver};
use crate::pipeline::checkpoint::{Checkpoint, Content, History, Part, Sharing, State};
use crate::pipeline::plan::StageInfo;
use crate::pipeline::plan::passes::reach::reach;
use crate::pipeline::plan::passes::sharing;
use crate::pipeline::plan::passes::tags::tags;
use crate::pipeline::run::{Mark, Run};
use crate::pipeline::settings::Settings;
use crate::pipeline::start::check_resumable;

pub(crate) fn checkpoint<T: Send + 'static>(pipeline: &Pipeline<T>) -> Result<Checkpoint> {
    if pipeline.progress.is_none() && pipeline.is_template.load(Relaxed) {
        return Err(Error::checkpoint(
            "this pipeline has not run, and does not know how far the copies from its `epoch` or `fresh` have come: \
             keep the copy in a variable, and call `checkpoint` on that",
        ));
    }
    let run = pipeline.run();
    pipeline.check(&run)?;
    run.check_process()?;
    check_resumable(&run)?;
    let (progress, replica) = (pipeline.progress.as_ref(), run.replica);
    let stages = &*pipeline.settings.resolved(pipeline.stages());
    let mut is_filling = progress.is_some_and(|progress| progress.delivery.fillers > 0);
    let mut finished = progress.is_some_and(|progress| progress.finished);
    let last = progress.and_then(|progress| progress.delivery.last.as_ref());
    let (data, position) = match (last, pipeline.settings.saved()) {
        (Some(last), _) => (run.identities(), last.position()?),
        (None, Some(saved)) if pipeline.settings.is_past() => return Ok(saved.clone()),
        (None, Some(saved)) => {
            let part = saved.0.part_of(replica, run.has_new_batch());
            (finished, is_filling) = (finished || part.finished, is_filling || part.is_filling);
            (saved.0.data.clone(), saved.position(replica, &tags(stages), run.has_new_batch())?)
        }
        (None, None) => Default::default(),
    };
    let ((delivered, steps), sharing) = (pipeline.counts(replica), sharing::sharing(stages));
    let uneven = sharing::is_uneven(stages);
    let end = if uneven && (is_filling || finished) { pipeline.steps_end()? } else { None };
    let rank = if sharing == Sharing::Any { 0 } else { replica.rank() };
    Ok(Checkpoint(Content {
        order: run.order,
        seed: pipeline.settings.seed(),
        epoch: pipeline.settings.epoch(),
        stages: tags(stages),
        data,
        world: replica.world_size(),
        sharing,
        uneven,
        resized: pipeline.is_resized(replica),
        distributed: pipeline.settings.distributed(stages),
        history: history(&pipeline.settings, &run, stages, last, finished || is_filling)?,
        parts: vec![Part { rank, position, delivered, steps, finished, is_filling, end }],
    }))
}

pub(crate) fn save_to<T: Send + 'static>(
    pipeline: &Pipeline<T>,
    folder: &CheckpointFolder,
) -> Result<()> {
    let (checkpoint, settings) = (checkpoint(pipeline)?, &pipeline.settings);
    // That is the checkpoint of the resume, with the parts of all its ranks.
    if settings.is_past() {
        return Ok(());
    }
    folder.save(
        &checkpoint,
        Saver {
            replica: pipeline.own_replica()?,
            resumed: settings.saved(),
            can_fill: sharing::can_fill(&settings.resolved(pipeline.stages())),
            folders: pipeline.progress.as_ref().map(|progress| &progress.folders),
        },
    )
}

/// The changes of this rank's lanes, and how far those have reached with the item at `last`.
fn history(
    settings: &Settings,
    run: &Run,
    stages: &[StageInfo],
    last: Option<&Mark>,
    has_ended: bool,
) -> Result<History> {
    let (none, saved) = (History::default(), settings.saved().map(|saved| &saved.0));
    let before = saved.map_or(&none, |saved| &saved.history);
    let reach = match last.filter(|_| run.nodes.iter().any(|node| node.key.is_some())) {
        Some(last) => {
            let mut furthest = last.furthest()?;
            furthest.extend(has_ended.then_some(State::Ended));
            reach(stages, &furthest, (run.epoch, run.replica.rank()), &before.reach)
        }
        None => before.reach.clone(),
    };
    let (mut changes, has_own_lanes) =
        (run.changes.to_vec(), sharing::sharing(stages) == Sharing::All);
    for change in &mut changes {
        if let Some(own) = reach.get(&change.key).filter(|_| has_own_lanes) {
            change.places.retain(|lane, _| own.contains_key(lane));
        }
    }
    let is_uncounted =
        saved.is_some_and(|saved| saved.lead().delivered > 0 && before.reach.is_empty());
    let counts_late = settings.resume.as_ref().is_some_and(|saved| saved.0.history.counts_late)
        || is_uncounted && stages.iter().any(|stage| stage.saved.sifts);
    Ok(History { changes, reach, counts_late })
}
