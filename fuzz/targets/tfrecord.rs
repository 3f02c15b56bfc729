//! TFRecord's framing, and the `Example`s in it.
#![no_main]

use batchline::reader::{Value, tfrecord};
use batchline_fuzz::{file, read_and_resume};

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Makes each checksum right, unless it is all zeros.
fn mend(mut rest: &mut [u8]) -> Option<()> {
    let mend_one = |part: &mut [u8]| {
        let (content, sum) = part.split_last_chunk_mut()?;
        *sum = if *sum == [0; 4] { *sum } else { checksum(content) };
        Some(())
    };
    loop {
        let (head, body) = rest.split_at_mut_checked(12)?;
        mend_one(head)?;
        let len = usize::try_from(u64::from_le_bytes(*head.first_chunk()?)).ok()?;
        let (payload, after) = body.split_at_mut_checked(len.checked_add(4)?)?;
        mend_one(payload)?;
        rest = after;
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    mend(&mut bytes);
    read_and_resume(
        tfrecord::<Value>(file("data.tfrecord", &bytes)).map(|value| format!("{value:?}")),
    );
});
