//! The headers of a JPEG, if it is a baseline one.

/// One scan of Huffman codes with 8 bits of grey or YCbCr, whose chroma has the full resolution or
/// half of it across, or across and down.
pub(in crate::format::image) struct Header<'a> {
    /// Height and width.
    pub size: [usize; 2],
    pub exif: Option<&'a [u8]>,
    /// The pixels for each sample of chroma, down and across.
    pub(super) sampling: [usize; 2],
    pub(super) components: Vec<Component<'a>>,
    /// In minimum coded units.
    pub(super) restart_interval: usize,
    /// All that follows the headers.
    pub(super) scan: &'a [u8],
}

pub(super) struct Component<'a> {
    /// The quantisation steps, in zigzag order.
    pub steps: [u16; 64],
    /// The number and the definition of each Huffman table.
    pub dc: (usize, &'a [u8]),
    pub ac: (usize, &'a [u8]),
}

/// What the segments before the scan have said.
#[derive(Default)]
struct Segments<'a> {
    frame: Option<&'a [u8]>,
    steps: [Option<[u16; 64]>; 4],
    codes: [[Option<&'a [u8]>; 4]; 2],
    restart_interval: Option<usize>,
    exif: Option<&'a [u8]>,
    is_jfif: bool,
    adobe_transform: Option<u8>,
}

fn word(bytes: &[u8]) -> Option<u16> {
    bytes.first_chunk().copied().map(u16::from_be_bytes)
}

impl<'a> Header<'a> {
    /// `None` for any other kind, and for headers that are not in perfect order.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (mut rest, mut seen) = (bytes.strip_prefix(b"\xff\xd8")?, Segments::default());
        loop {
            let &[0xff, marker, ref tail @ ..] = rest else { return None };
            let (segment, after) = tail.split_at_checked(word(tail)?.into())?;
            if marker == 0xda {
                return seen.before_scan(segment.get(2..)?, after);
            }
            seen.add(marker, segment.get(2..)?)?;
            rest = after;
        }
    }
}

impl<'a> Segments<'a> {
    fn add(&mut self, marker: u8, mut body: &'a [u8]) -> Option<()> {
        match marker {
            0xc0 | 0xc1 if self.frame.is_none() => self.frame = Some(body),
            0xc4 => {
                while let Some(kind) = body.split_off_first() {
                    let symbols: usize =
                        body.get(..16)?.iter().map(|&count| usize::from(count)).sum();
                    let class = self.codes.get_mut(usize::from(kind >> 4))?;
                    *class.get_mut(usize::from(kind & 15))? = Some(body.split_off(..16 + symbols)?);
                }
            }
            0xdb => {
                while let Some(kind) = body.split_off_first() {
                    let width = *[1, 2].get(usize::from(kind >> 4))?;
                    let steps = body.split_off(..64 * width)?;
                    let step =
                        |at: usize| word(&steps[at * width..][..width]).unwrap_or(steps[at].into());
                    *self.steps.get_mut(usize::from(kind & 15))? = Some(std::array::from_fn(step));
                }
            }
            0xdd => self.restart_interval = Some(word(body)?.into()).filter(|&units| units > 0),
            0xe0 if body.starts_with(b"JFIF\0") => self.is_jfif = true,
            0xe1 if body.starts_with(b"Exif\0\0") => self.exif = self.exif.or(Some(body)),
            0xee if body.starts_with(b"Adobe") => self.adobe_transform = body.get(11).copied(),
            0xe0..=0xef | 0xfe => {}
            _ => return None,
        }
        Some(())
    }

    fn before_scan(self, scan_header: &[u8], scan: &'a [u8]) -> Option<Header<'a>> {
        let &[8, h1, h0, w1, w0, count, ref declared @ ..] = self.frame? else { return None };
        let &[scanned, ref tables @ .., _, _, _] = scan_header else { return None };
        let size = [[h1, h0], [w1, w0]].map(|side| usize::from(u16::from_be_bytes(side)));
        let ((declared, []), (tables, [])) = (declared.as_chunks::<3>(), tables.as_chunks::<2>())
        else {
            return None;
        };
        let is_rgb = match self.adobe_transform {
            _ if self.is_jfif => false,
            Some(transform) => transform == 0,
            None => declared.iter().map(|[id, ..]| id).eq(b"RGB"),
        };
        let sampling = match declared {
            [_] => [1, 1],
            &[[_, first @ (0x11 | 0x21 | 0x22), _], [_, 0x11, _], [_, 0x11, _]] if !is_rgb => {
                [first & 15, first >> 4].map(usize::from)
            }
            _ => return None,
        };
        // libjpeg does not interpolate the chroma of the very narrowest images.
        let is_plain = !size.contains(&0) && (sampling == [1, 1] || size[1] > 4);
        if !is_plain || [count.into(), scanned.into(), tables.len()] != [declared.len(); 3] {
            return None;
        }
        let component = |(&[id, _, steps], &[scanned_id, tables]): (&[u8; 3], &[u8; 2])| {
            let table = |class: usize, number: u8| {
                Some((number.into(), (*self.codes[class].get(usize::from(number))?)?))
            };
            let steps = (*self.steps.get(usize::from(steps))?).filter(|_| id == scanned_id)?;
            Some(Component { steps, dc: table(0, tables >> 4)?, ac: table(1, tables & 15)? })
        };
        let components = declared.iter().zip(tables).map(component).collect::<Option<_>>()?;
        let restart_interval = self.restart_interval.unwrap_or(usize::MAX);
        Some(Header { size, exif: self.exif, sampling, components, restart_interval, scan })
    }
}
