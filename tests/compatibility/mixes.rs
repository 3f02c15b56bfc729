//! Format 1 does not tell apart the sources of several mixes that have one name.

use batchline::prelude::*;
use batchline::sampler::sequential;

use crate::common::{all, stored};

fn curriculum() -> Pipeline<usize> {
    let mix = |name, source| Mix::new(Stop::AllEnd).source(name, 1, source).build();
    let nested = Mix::new(Stop::AllEnd).source("a/b", 1, sequential(30..32).epochs(2));
    let nested = nested.source("a", 1, mix("b", sequential(40..50).take(2))).build();
    let early = mix("web", sequential(10).take(3)).chain(mix("web", sequential(10..12).epochs(2)));
    early.chain(mix("code", sequential(20..22))).chain(nested)
}

#[tokio::test]
async fn each_source_finds_its_own_position() {
    let items = [0, 1, 2, 10, 11, 10, 11, 20, 21, 30, 40, 31, 41, 30, 31];
    let text = std::fs::read_to_string(crate::fixtures().join("same-names.jsonl")).unwrap();
    assert_eq!(text.lines().count(), items.len());
    for (line, given) in text.lines().zip(1..) {
        let saved: Checkpoint = serde_json::from_str(line).unwrap();
        let again = stored(&curriculum().resume(saved.clone()).checkpoint().unwrap());
        for saved in [Checkpoint::merge([saved.clone(), saved]).unwrap(), again] {
            assert_eq!(all(curriculum().resume(saved)).await, items[given..]);
        }
    }
}
