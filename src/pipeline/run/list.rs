//! Finding each source's data before the first item.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::handle::StageHandle;
use super::shared::{Listing, Node, Run};
use crate::error::{Error, Result};
use crate::pipeline::checkpoint::Scoped;
use crate::pipeline::checkpoint::identity::is_same;

/// It is also told the identity in the checkpoint, if the run resumes.
pub(crate) type List =
    Arc<dyn Fn(StageHandle, Option<String>) -> BoxFuture<'static, Result<Listing>> + Send + Sync>;

/// Lists every source's data once, so that all epochs see the same, and compares it with `saved`.
pub(crate) async fn list(run: &Arc<Run>, lists: &[Option<List>], saved: &Scoped) -> Result<()> {
    let mut saved: HashMap<_, _> = saved.iter().map(|(scope, data)| (scope, data.iter())).collect();
    for (&node, list) in run.sources.iter().zip(lists) {
        let Node { stage, listing, .. } = &run.nodes[node];
        let then = saved.get_mut(&stage.saved.scope).and_then(Iterator::next);
        let Some(list) = list else { continue };
        let handle = StageHandle { run: run.clone(), node };
        let listed = list(handle, then.cloned()).await;
        let listed = listed.map_err(|error| error.in_stage(&stage.name))?;
        let now = &listing.get_or_init(|| listed).identity;
        if let Some(then) = then.filter(|then| !is_same(then, now)) {
            let message = format!(
                "the data has changed: the checkpoint has [{then}], and there is now [{now}]; \
                 restore the data, or start afresh"
            );
            return Err(Error::checkpoint(message).in_stage(&stage.name));
        }
    }
    Ok(())
}
