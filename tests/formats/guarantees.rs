//! What every reader promises: to repeat, to resume, to split, and to notice damage.

use std::ops::Range;

use batchline::prelude::*;
use batchline::reader::{IndexFormat, arrays};
use batchline::testing::{check_pipeline, uniform};
use batchline::{Lanes, SeededRng};
use bytes::Bytes;

use crate::common::{all, assert_says, checkpoint_after, outcomes};
use crate::fixtures::{BLOCK, Folder, Packing};
use crate::support::{docs, streamed};
use crate::write::{fortran, idx, npy};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Tar,
    TfRecord,
    Npy,
    Fortran,
    Idx,
}

const FORMATS: [Format; 5] =
    [Format::Tar, Format::TfRecord, Format::Npy, Format::Fortran, Format::Idx];

impl Format {
    /// A record for each id, which is that letter `width` times.
    fn write(self, ids: Range<u8>, width: usize) -> Vec<u8> {
        let texts =
            Vec::from_iter(ids.clone().map(|id| char::from(b'A' + id).to_string().repeat(width)));
        let (data, rows) = (texts.concat().into_bytes(), ids.len());
        match self {
            Self::Tar => docs(IndexFormat::WebDataset, &texts),
            Self::TfRecord => docs(IndexFormat::TfRecord, &texts),
            Self::Npy => npy(&format!("'|S{width}'"), &format!("({rows},)"), &data),
            Self::Idx => idx(8, &[rows as u32, width as u32], &data),
            Self::Fortran => {
                let column = Vec::from_iter(ids.map(|id| b'A' + id));
                fortran("'|u1'", &format!("({rows}, {width})"), &column.repeat(width))
            }
        }
    }

    fn ids(self, files: impl Into<Files>) -> Pipeline<u8> {
        let of_text = |text: String| text.bytes().last().unwrap_or(0);
        let letters = match self {
            Self::Tar => streamed(IndexFormat::WebDataset, files.into()).map(of_text),
            Self::TfRecord => streamed(IndexFormat::TfRecord, files.into()).map(of_text),
            _ => arrays(files).map(|row| match row.to_tensor() {
                Ok(tensor) => tensor.values::<u8>().map_or(0, |values| values[values.len() - 1]),
                Err(_) => {
                    row.parse::<(Bytes,)>().map_or(0, |(text,)| text.last().copied().unwrap_or(0))
                }
            }),
        };
        letters.map(|letter| letter.wrapping_sub(b'A'))
    }
}

#[tokio::test]
async fn every_reader_conforms_alone_shuffled_compressed_and_in_lanes() {
    for format in FORMATS {
        let folder = Folder::new();
        let joined = [format.write(3..3, 2), format.write(3..6, 2), format.write(6..8, 3)].concat();
        folder.write("0", format.write(0..3, 2));
        folder.write("1", Packing::GzipMembers.pack(joined));
        folder.write("2", Packing::ZstdFrames.pack(format.write(8..11, 2)));
        let ids = || format.ids(folder.path());
        assert_eq!(all(ids()).await, Vec::from_iter(0..11), "{format:?}");
        for pipeline in
            [ids(), ids().shuffle(4), ids().lanes(Lanes::uneven(2)), ids().lanes(Lanes::uneven(7))]
        {
            let mut found = all(pipeline.fresh()).await;
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter(0..11), "{format:?}");
            check_pipeline(pipeline).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_resume_far_into_a_file_goes_on_with_the_next_record() {
    for format in FORMATS.into_iter().filter(|&format| format != Format::Fortran) {
        let content = [format.write(0..9, BLOCK + 1), format.write(9..12, BLOCK)].concat();
        for packing in [Packing::Plain, Packing::ZstdFrames] {
            let folder = Folder::new();
            let path = folder.write("data", packing.pack(&content));
            for given in [5, 8, 9, 11, 12] {
                let saved = checkpoint_after(format.ids(&path), given.into()).await;
                let rest = all(format.ids(&path).resume(saved)).await;
                assert_eq!(rest, Vec::from_iter(given..12), "{format:?}, {packing:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_file_cut_at_any_byte_is_an_error_unless_it_is_a_whole_file_still() {
    let folder = Folder::new();
    for format in FORMATS {
        for packing in [Packing::Plain, Packing::Gzip] {
            let (content, is_plain) =
                (packing.pack(format.write(0..2, 2)), matches!(packing, Packing::Plain));
            // The middles of tar's blocks are much alike.
            for len in
                (1..content.len()).filter(|len| *len < 300 || (len + 2) % 512 < 6 || len % 31 == 0)
            {
                let path = folder.write("data", &content[..len]);
                let mut found = outcomes(format.ids(&path)).await;
                match (format, is_plain) {
                    // TFRecord has no mark for its end.
                    (Format::TfRecord, true) if len == content.len() / 2 => {
                        assert_eq!(found, [Ok(0)])
                    }
                    (Format::Tar, true) if len >= 5 * 512 => assert_eq!(found, [Ok(0), Ok(1)]),
                    _ => {
                        let last = found.pop().and_then(Result::err);
                        assert_says(
                            last.unwrap_or_else(|| panic!("{format:?} at {len}")),
                            &["/data"],
                        );
                        assert!(
                            [Ok(0), Ok(1)].starts_with(&found),
                            "{format:?} at {len}: {found:?}"
                        );
                    }
                }
            }
        }
    }
}

#[tokio::test]
async fn damage_loses_no_record_in_silence_and_skipping_reaches_the_next_file() {
    let (folder, mut rng) = (Folder::new(), SeededRng::new(5));
    for format in FORMATS {
        folder.write("1", format.write(40..41, 2));
        for round in 0..100 {
            // Only TFRecord has checksums of its own over the content.
            let packing = if round % 4 == 0 { Packing::Gzip } else { Packing::Plain };
            let is_checked = round % 4 == 0 || format == Format::TfRecord;
            let mut content = packing.pack(format.write(0..3, 2));
            let at = uniform(content.len(), &mut rng);
            content[at] ^= 1 << uniform(8, &mut rng);
            folder.write("0", content);
            let mut found = outcomes(format.ids(folder.path())).await;
            assert_eq!(found.pop(), Some(Ok(40)), "{format:?} at {at}");
            match found.iter().find_map(|record| record.as_ref().err()) {
                Some(error) => assert_says(error, &["/0, "]),
                None if is_checked => {
                    assert_eq!(found, [Ok(0), Ok(1), Ok(2)], "{format:?} at {at}")
                }
                None => assert_eq!(found.len(), 3, "{format:?} at {at}"),
            }
        }
    }
}

#[tokio::test]
async fn damage_is_one_bad_record_in_lanes_and_after_a_resume() {
    for format in FORMATS {
        let (folder, content) = (Folder::new(), format.write(0..4, 2));
        folder.write("0", &content[..content.len() - if format == Format::Tar { 1025 } else { 1 }]);
        folder.write("1", format.write(4..6, 2));
        let in_lanes = || format.ids(folder.path()).lanes(Lanes::uneven(4));
        assert_eq!(outcomes(in_lanes()).await.iter().filter(|record| record.is_err()).count(), 1);
        check_pipeline(in_lanes()).await.unwrap();
        assert!(all(format.ids(folder.path()).skip_errors(1)).await.ends_with(&[4, 5]));
    }
}
