//! Decoding only a box of a JPEG.

use batchline::SeededRng;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

use crate::support::*;

/// Each side of a box, as its start and its length.
fn spans(side: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..side).flat_map(move |start| (1..=side - start).map(move |len| [start, len]))
}

fn assert_boxes(jpeg: Jpeg, size: Size, boxes: impl Iterator<Item = [[usize; 2]; 2]>) {
    let file = jpeg.noisy(size);
    let whole = decode(&file).unwrap().to_rgb();
    for [[top, height], [left, width]] in boxes {
        let (corner, sides) = ([top, left], [height, width]);
        let found = decode_with(&crop(corner, sides), &file).unwrap().to_rgb();
        let expected = part(&whole, size[1], corner, sides);
        assert!(found == expected, "{sides:?} at {corner:?} of {size:?}, {jpeg:?}");
    }
}

/// Small JPEGs with every sort of setting.
fn assorted(count: usize) -> impl Iterator<Item = (Jpeg, Size)> {
    let mut rng = SeededRng::new(1);
    let kinds = [PLAIN, HALVED, Jpeg { sampling: [2, 1], ..PLAIN }, GREY];
    (0..count).map(move |at| {
        let restart = [0, 0, 0, 1, 2, 5][rng.below(6)];
        let jpeg = Jpeg {
            quality: (at % 100 + 1) as u8,
            restart,
            optimised: restart == 0 && rng.below(2) == 0,
            ..kinds[rng.below(4)]
        };
        (jpeg, [1 + rng.below(40), 1 + rng.below(40)])
    })
}

#[test]
fn every_run_of_rows_and_of_columns_equals_that_part_of_the_whole() {
    for jpeg in [PLAIN, HALVED, Jpeg { sampling: [2, 1], ..PLAIN }, GREY] {
        assert_boxes(jpeg, [19, 5], spans(19).map(|rows| [rows, [1, 3]]));
        assert_boxes(jpeg, [3, 18], spans(18).map(|columns| [[1, 2], columns]));
    }
}

#[test]
fn any_box_equals_that_part_of_the_whole_whatever_was_decoded_before() {
    let mut rng = SeededRng::new(2);
    for (jpeg, size) in assorted(100) {
        let mut span = |side: usize| {
            let start = rng.below(side);
            [start, 1 + rng.below(side - start)]
        };
        assert_boxes(jpeg, size, (0..5).map(|_| size.map(&mut span)));
    }
}

#[test]
fn the_whole_is_near_what_another_decoder_makes() {
    for (jpeg, size) in assorted(100) {
        let file = jpeg.noisy(size);
        let theirs = JpegDecoder::new(ZCursor::new(&file)).decode().unwrap();
        let (_, worst) = differences(&decode(&file).unwrap().to_rgb(), &theirs);
        assert!(worst <= 1, "{worst} for {size:?}, {jpeg:?}");
    }
}

#[test]
fn boxes_of_the_other_kinds_of_jpeg_are_right_too() {
    for jpeg in [PROGRESSIVE, Jpeg { sampling: [1, 2], ..PLAIN }] {
        assert_boxes(jpeg, [9, 11], spans(5).map(|span| [[span[0] + 4, span[1]], span]));
    }
}
