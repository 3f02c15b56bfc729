//! Writers of each format, made from its description.

pub const END: [u8; 1024] = [0; 1024];

/// A ustar header. A longer name is cut, as it is after a pax or GNU header.
pub fn header(name: &[u8], kind: u8, size: &[u8]) -> Vec<u8> {
    let mut block = vec![0; 512];
    let name = &name[..name.len().min(100)];
    for (at, field) in [(0, name), (124, size), (156, &[kind]), (257, b"ustar\x0000")] {
        block[at..][..field.len()].copy_from_slice(field);
    }
    summed(block)
}

pub fn summed(mut header: Vec<u8>) -> Vec<u8> {
    header[148..156].fill(b' ');
    let sum: u32 = header[..512].iter().copied().map(u32::from).sum();
    header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    header
}

pub fn padded(content: &[u8]) -> Vec<u8> {
    [content, &END[..content.len().next_multiple_of(512) - content.len()]].concat()
}

pub fn entry(name: impl AsRef<[u8]>, kind: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let size = format!("{:011o}", content.as_ref().len());
    [header(name.as_ref(), kind, size.as_bytes()), padded(content.as_ref())].concat()
}

pub fn member(name: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Vec<u8> {
    entry(name, b'0', content)
}

pub fn pax(records: &[(&str, &[u8])]) -> Vec<u8> {
    let record = |(key, value): &(&str, &[u8])| {
        let rest = [b" ", key.as_bytes(), b"=", value, b"\n"].concat();
        let len = (1..).find(|len: &usize| *len == len.to_string().len() + rest.len()).unwrap();
        [len.to_string().into_bytes(), rest].concat()
    };
    entry("./PaxHeaders/a.phantom", b'x', Vec::from_iter(records.iter().flat_map(record)))
}

pub fn tar(entries: &[Vec<u8>]) -> Vec<u8> {
    [&entries.concat()[..], &END].concat()
}

/// TensorFlow's masked CRC-32C.
pub fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_left(17).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub fn record(payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u64).to_le_bytes();
    [&len[..], &masked_crc(&len), payload, &masked_crc(payload)].concat()
}

pub fn varint(n: u64) -> Vec<u8> {
    if n < 128 { vec![n as u8] } else { [vec![n as u8 | 128], varint(n >> 7)].concat() }
}

/// A protobuf field that has a length.
pub fn field(tag: u8, content: &[u8]) -> Vec<u8> {
    [&[tag << 3 | 2], &varint(content.len() as u64)[..], content].concat()
}

pub fn bytes_feature(values: &[&[u8]]) -> Vec<u8> {
    field(1, &Vec::from_iter(values.iter().flat_map(|value| field(1, value))))
}

pub fn int_feature(values: &[i64]) -> Vec<u8> {
    field(3, &field(1, &Vec::from_iter(values.iter().flat_map(|&value| varint(value as u64)))))
}

/// An `Example` with tag 1, and the lists of a `SequenceExample` with tag 2.
pub fn features(tag: u8, entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let entry = |(name, value): &(&str, Vec<u8>)| {
        field(1, &[field(1, name.as_bytes()), field(2, value)].concat())
    };
    field(tag, &Vec::from_iter(entries.iter().flat_map(entry)))
}

pub fn npy_with(version: u8, header: &[u8], data: &[u8]) -> Vec<u8> {
    let len = (header.len() as u32 + 1).to_le_bytes();
    let len = &len[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], len, header, b"\n", data].concat()
}

pub fn dict(descr: &str, order: &str, shape: &str) -> Vec<u8> {
    format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}   ").into()
}

pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with(1, &dict(descr, "False", shape), data)
}

pub fn fortran(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with(1, &dict(descr, "True", shape), data)
}

pub fn idx(kind: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let axes = Vec::from_iter(shape.iter().flat_map(|len| len.to_be_bytes()));
    [&[0, 0, kind, shape.len() as u8], &axes[..], data].concat()
}
