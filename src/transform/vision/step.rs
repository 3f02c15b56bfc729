//! What every image transform implements.

use std::fmt::Debug;

use super::lazy::LazyImage;
use crate::error::{Error, Result};
use crate::random::rng::SeededRng;

/// One of this module's transforms, for [`Compose::then`](super::Compose::then). It cannot be
/// implemented elsewhere: give your own code to [`Compose::then_fn`](super::Compose::then_fn).
#[diagnostic::on_unimplemented(note = "give a transform of your own to `Compose::then_fn`")]
pub trait ImageTransform: Step {}

impl<T: Step> ImageTransform for T {}

/// The private half of [`ImageTransform`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of batchline's image transforms",
    note = "give a transform of your own to `Compose::then_fn`"
)]
pub trait Step: Debug + Send + Sync + 'static {
    /// Refuses its arguments, if they make no sense.
    #[doc(hidden)]
    fn check(&self) -> Result<()> {
        Ok(())
    }

    #[doc(hidden)]
    fn apply(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()>;

    /// The size of its output, if that is known.
    #[doc(hidden)]
    fn size(&self, input: Option<[usize; 2]>) -> Option<[usize; 2]> {
        input
    }

    /// Whether the image is normalized after it, or why it cannot come here.
    #[doc(hidden)]
    fn check_order(&self, is_normalized: bool) -> Result<bool> {
        match is_normalized {
            true => Err(Error::setup("only flips and `RandomErasing` can follow `Normalize`")),
            false => Ok(false),
        }
    }
}
