//! Transforms that flip.

use super::lazy::LazyImage;
use super::random::check_range;
use super::step::{Form, ImageTransform};
use crate::error::Result;
use crate::random::rng::SeededRng;

macro_rules! flip {
    ($(#[$doc:meta])* $name:ident, $axis:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name(f64);

        impl $name {
            /// With this probability. torchvision's default is 0.5.
            pub fn new(probability: f64) -> Self {
                Self(probability)
            }
        }

        impl ImageTransform for $name {
            fn output_form(&self, input: Form) -> Result<Form> {
                check_range("the probability", self.0, 0.0..=1.0).map(|()| input)
            }

            fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()> {
                if rng.uniform() < self.0 {
                    image.flip($axis);
                }
                Ok(())
            }
        }
    };
}

flip! {
    /// Swaps top and bottom, at random.
    RandomVerticalFlip, 0
}

flip! {
    /// Swaps left and right, at random.
    RandomHorizontalFlip, 1
}
