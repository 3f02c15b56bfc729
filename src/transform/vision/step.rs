//! What every image transform implements.

use std::fmt::Debug;

use super::image::Size;
use super::lazy::LazyImage;
use crate::error::{Result, positive, require};
use crate::random::rng::SeededRng;

/// One of this module's transforms, for [`Compose::then`](super::Compose::then). It cannot be
/// implemented elsewhere: give your own code to [`Compose::then_fn`](super::Compose::then_fn).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of batchline's image transforms",
    note = "give a transform of your own to `Compose::then_fn`"
)]
pub trait ImageTransform: Debug + Send + Sync + 'static {
    /// What is known of its output. It is an error if its arguments make no sense, or if it cannot
    /// take this input.
    #[doc(hidden)]
    fn output_form(&self, input: Form) -> Result<Form>;

    #[doc(hidden)]
    fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()>;
}

/// What is known of all the images at one place in a list of transforms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Form {
    pub(super) size: Option<[usize; 2]>,
    pub(super) is_normalized: bool,
}

impl Form {
    /// After a transform that works on bytes, and gives images of `size` if that is known.
    pub(super) fn changed_to(self, size: Option<[usize; 2]>) -> Result<Self> {
        require!(!self.is_normalized, "only flips and `RandomErasing` can follow `Normalize`")?;
        Ok(Self { size, ..self })
    }

    /// After a transform that gives images of the size in its arguments.
    pub(super) fn sized(self, size: Size) -> Result<Self> {
        positive("the height", size.sides[0])?;
        positive("the width", size.sides[1])?;
        self.changed_to(Some(size.sides))
    }
}
