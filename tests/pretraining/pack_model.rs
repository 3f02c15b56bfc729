//! Packing of random documents, against plain models.

use batchline::SeededRng;
use batchline::prelude::*;

use crate::common::outcomes;
use crate::support::{assert_resumes_twice, sorted};

/// The tokens of each segment.
type Row = Vec<Vec<u32>>;

#[derive(Debug)]
struct Case {
    /// `None` is a bad record. No token is there twice.
    documents: Vec<Option<Vec<u32>>>,
    width: usize,
    pool: usize,
    overflow: Overflow,
}

impl Case {
    fn new(seed: u64) -> Self {
        let (mut rng, mut tokens) = (SeededRng::new(seed), 0..);
        let (width, count) = (1 + rng.below(9), rng.below(20));
        let document = |_| {
            let len = match rng.below(8) {
                0 => return None,
                1 => 0,
                2 => rng.below(4 * width),
                _ => 1 + rng.below(width),
            };
            Some(tokens.by_ref().take(len).collect())
        };
        let documents = (0..count).map(document).collect();
        let overflow = [Overflow::Split, Overflow::Truncate, Overflow::Refuse][rng.below(3)];
        Self { documents, width, pool: 1 + rng.below(12), overflow }
    }

    fn packed(&self, packing: Packing) -> Pipeline<Row> {
        let documents = Pipeline::from_vec(self.documents.clone()).try_map(|ids| ids.ok_or("torn"));
        let rows = documents.pack(packing.overflow(self.overflow));
        rows.map(|row| row.segments().map(<[u32]>::to_vec).collect())
    }

    /// The documents after the overflow rule.
    fn admitted(&self) -> Vec<Option<Vec<u32>>> {
        let admit = |ids: Vec<u32>| match self.overflow {
            Overflow::Truncate => Some(ids.into_iter().take(self.width).collect()),
            Overflow::Refuse if ids.len() > self.width => None,
            _ => Some(ids),
        };
        self.documents.iter().map(|ids| ids.clone().and_then(admit)).collect()
    }
}

fn len(row: &Row) -> usize {
    row.iter().map(Vec::len).sum()
}

async fn slots(rows: Pipeline<Row>) -> Vec<Option<Row>> {
    outcomes(rows).await.into_iter().map(Result::ok).collect()
}

/// One token at a time. A bad record comes out before the row that it interrupts.
fn concat(case: &Case) -> Vec<Option<Row>> {
    let (mut slots, mut row) = (Vec::new(), Row::new());
    for document in case.admitted() {
        if document.is_none() {
            slots.push(None);
        }
        for (at, token) in document.into_iter().flatten().enumerate() {
            match row.last_mut() {
                Some(segment) if at > 0 => segment.push(token),
                _ => row.push(vec![token]),
            }
            if len(&row) == case.width {
                slots.push(Some(std::mem::take(&mut row)));
            }
        }
    }
    slots.extend((!row.is_empty()).then_some(Some(row)));
    slots
}

/// The longest piece first, into the earliest of the fullest rows that have room.
fn best_fit(pool: &[Option<Vec<u32>>], width: usize) -> Vec<Row> {
    let mut rows = Vec::<Row>::new();
    for size in (1..=width).rev() {
        let pieces = pool.iter().flatten().flat_map(|ids| ids.chunks(width));
        for piece in pieces.filter(|piece| piece.len() == size) {
            let roomy = rows.iter_mut().filter(|row| len(row) + size <= width);
            match roomy.min_by_key(|row| width - len(row)) {
                Some(row) => row.push(piece.to_vec()),
                None => rows.push(vec![piece.to_vec()]),
            }
        }
    }
    rows
}

#[tokio::test]
async fn concat_agrees_with_the_model() {
    for case in (0..400).map(Case::new) {
        assert_eq!(
            slots(case.packed(Packing::concat(case.width))).await,
            concat(&case),
            "{case:?}"
        );
    }
}

#[tokio::test]
async fn best_fit_agrees_with_the_model_but_shuffles_the_rows() {
    let mut shuffled = 0;
    for case in (0..400).map(Case::new) {
        let mut slots = slots(case.packed(Packing::best_fit(case.width, case.pool))).await;
        for pool in case.admitted().chunks(case.pool) {
            let (bad, model) =
                (pool.iter().filter(|ids| ids.is_none()).count(), best_fit(pool, case.width));
            assert!(slots.drain(..bad).all(|slot| slot.is_none()), "{case:?}");
            let rows: Vec<Row> = slots.drain(..model.len()).flatten().collect();

            assert!(rows.iter().all(|row| (1..=case.width).contains(&len(row))), "{case:?}");
            assert!(rows.iter().filter(|row| 2 * len(row) <= case.width).count() <= 1, "{case:?}");
            let tokens = Vec::from_iter(pool.iter().flatten().flatten().copied());
            assert_eq!(sorted(rows.concat().concat()), tokens, "{case:?}");
            shuffled += usize::from(rows != model);
            assert_eq!(sorted(rows), sorted(model), "{case:?}");
        }
        assert_eq!(slots, [], "{case:?}");
    }
    assert!(shuffled > 200, "{shuffled}");
}

#[tokio::test]
async fn concat_resumes_anywhere() {
    for case in (0..80).map(Case::new) {
        assert_resumes_twice(&case, || case.packed(Packing::concat(case.width))).await;
    }
}

#[tokio::test]
async fn best_fit_resumes_anywhere() {
    for case in (0..40).map(Case::new) {
        assert_resumes_twice(&case, || case.packed(Packing::best_fit(case.width, case.pool))).await;
    }
}
