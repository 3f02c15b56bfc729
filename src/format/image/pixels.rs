//! A pixel, and a rectangle of them.

use std::ops::Range;

/// Red, green, blue, and a byte with no meaning. Four suit vector instructions better than three.
pub(crate) type Rgbx = [u8; 4];

/// Rows, and then columns.
pub(crate) type Area = [Range<usize>; 2];
