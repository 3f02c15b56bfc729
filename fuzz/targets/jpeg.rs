//! JPEG: a file decodes or is a bad record, and a crop has the pixels of that part of the whole.
#![no_main]

use batchline::vision::{Compose, EncodedImage, RandomCrop};
use batchline::{ErrorKind, SeededRng};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !bytes.starts_with(b"\xff\xd8\xff") {
        return;
    }
    let (file, small) = (EncodedImage::new(bytes.to_vec()), Compose::new().max_pixels(1 << 16));
    let mut rng = SeededRng::new(bytes.iter().copied().map(u64::from).sum());
    match small.decode(&file, &mut rng) {
        Ok(whole) => {
            let size = [whole.height(), whole.width()].map(|side| 1 + rng.below(side));
            let crop = small.then(RandomCrop::new(size));
            let part = crop.decode(&file, &mut rng.clone()).unwrap();
            assert_eq!(part, crop.apply(whole, &mut rng).unwrap());
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::BadRecord);
            // The damage may lie below a crop, which then succeeds.
            let part = small.then(RandomCrop::new(1)).decode(&file, &mut rng);
            assert!(part.err().is_none_or(|error| error.kind() == ErrorKind::BadRecord));
        }
    }
});
