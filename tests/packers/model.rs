//! Sequences whose samples can be told apart, and layouts worked out a cell at a time.

use batchline::SeededRng;
use batchline::data::{ElementType, Grid, Record, Schema, Storage, StreamDescription, Tensor};
use batchline::prelude::*;

/// A sequence, and one of its samples.
pub type Cell = Option<(usize, usize)>;
pub type Rows = Vec<Vec<Cell>>;

fn value(cell: Cell) -> u32 {
    cell.map_or(0, |(sequence, sample)| (100 * (sequence + 1) + sample) as u32)
}

fn wide(cell: Cell) -> [u32; 3] {
    std::array::from_fn(|at| if value(cell) as usize % 4 == at { 0 } else { value(cell) })
}

/// In records, both "sparse" and "dense" are sparse.
pub fn schema() -> Schema {
    let streams = [
        StreamDescription::dense("x", ElementType::U32, []),
        StreamDescription::sparse("sparse", ElementType::U32, [3]),
        StreamDescription::dense("dense", ElementType::U32, [3]),
    ];
    Schema::new(streams).unwrap()
}

pub fn records(lengths: &[usize]) -> Vec<Record> {
    let record = |(sequence, &len): (usize, &usize)| {
        let cells = (0..len).map(|sample| Some((sequence, sample)));
        let sparse =
            Tensor::new([len, 3], cells.clone().flat_map(wide).collect()).unwrap().to_sparse();
        let record = Record::new().with("x", cells.map(value).collect::<Vec<_>>());
        record.with("sparse", sparse.clone()).with("dense", sparse)
    };
    lengths.iter().enumerate().map(record).collect()
}

pub fn lengths(rng: &mut SeededRng) -> Vec<usize> {
    let longest = [2, 5, 14][rng.below(3)];
    (0..1 + rng.below(16)).map(|_| 1 + rng.below(longest)).collect()
}

pub fn on<T: Send + 'static>(pipeline: Pipeline<T>, rank: usize, world: usize) -> Pipeline<T> {
    pipeline.replica(Replica::new(rank, world).unwrap())
}

pub fn values(packed: &Record<Grid>) -> &[u32] {
    packed["x"].samples().values().unwrap()
}

/// Each one's sequence, row, start and end.
pub fn spans(packed: &Record<Grid>) -> Vec<(u64, usize, isize, isize)> {
    let spans = packed["x"].spans().iter();
    spans.map(|span| (span.sequence(), span.row(), span.start(), span.end())).collect()
}

pub fn first_fit(lengths: &[usize]) -> Rows {
    let (steps, mut rows) = (lengths.iter().copied().max().unwrap_or(0), Rows::new());
    for (sequence, &len) in lengths.iter().enumerate().filter(|(_, len)| **len > 0) {
        let cells = (0..len).map(|sample| Some((sequence, sample)));
        match rows.iter_mut().find(|row| row.len() + len <= steps) {
            Some(row) => row.extend(cells),
            None => rows.push(cells.collect()),
        }
    }
    rows.iter_mut().for_each(|row| row.resize(steps, None));
    rows
}

/// The batches of `sequences`, which are indices into `lengths`.
pub fn truncated(sequences: &[usize], lengths: &[usize], rows: usize, steps: usize) -> Vec<Rows> {
    let (mut sequences, mut last, mut batches) = (sequences.iter(), vec![None; rows], Vec::new());
    loop {
        let mut advance = |cell: &mut Cell| {
            *cell = match *cell {
                Some((sequence, at)) if at + 1 < lengths[sequence] => Some((sequence, at + 1)),
                _ => sequences.next().map(|&sequence| (sequence, 0)),
            };
            *cell
        };
        let batch: Rows =
            last.iter_mut().map(|cell| (0..steps).map(|_| advance(cell)).collect()).collect();
        if batch.iter().flatten().all(Option::is_none) {
            return batches;
        }
        batches.push(batch);
    }
}

/// Checks the samples and the gaps of every stream.
pub fn assert_cells(packed: &Record<Grid>, rows: &Rows) {
    let steps = rows.first().map_or(0, Vec::len);
    let columns = (0..steps * rows.len()).map(|at| rows[at % rows.len()][at / rows.len()]);
    assert_eq!(values(packed), columns.clone().map(value).collect::<Vec<_>>());
    let wide = Tensor::new([columns.len(), 3], columns.clone().flat_map(wide).collect()).unwrap();
    for (name, storage) in [("sparse", Storage::Sparse), ("dense", Storage::Dense)] {
        assert_eq!(packed[name].samples().storage(), storage);
        assert_eq!(packed[name].samples().clone().into_dense().unwrap(), wide);
    }
    let gap = |row: usize| Some((row, rows[row].iter().position(Option::is_none)?..steps));
    for (_, grid) in packed.iter() {
        assert_eq!((grid.rows(), grid.steps()), (rows.len(), steps));
        assert_eq!(grid.gaps(), (0..rows.len()).filter_map(gap).collect::<Vec<_>>());
        assert_eq!(grid.mask(), columns.clone().map(|cell| cell.is_some()).collect::<Vec<_>>());
        assert_eq!(grid.spans(), packed["x"].spans());
    }
}

/// Also checks the spans, on a rank that has every `world`th sequence.
pub fn assert_laid(packed: &Record<Grid>, rows: &Rows, lengths: &[usize], world: usize) {
    assert_cells(packed, rows);
    let mut expected = Vec::new();
    for (row, cells) in rows.iter().enumerate() {
        for (step, &(sequence, sample)) in cells.iter().flatten().enumerate() {
            if step == 0 || sample == 0 {
                let (number, start) = ((sequence / world) as u64, step as isize - sample as isize);
                expected.push((number, row, start, start + lengths[sequence] as isize));
            }
        }
    }
    assert_eq!(spans(packed), expected);
}
