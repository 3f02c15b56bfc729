//! Brace ranges and lists, as in `train-{000..127}.jsonl` and `{train,val}.jsonl`.

use crate::error::{Error, Result};

/// The most names that one pattern may stand for.
const MOST_NAMES: usize = 1_000_000;
/// No file system takes a longer path.
const MOST_BYTES: usize = 4096;

/// Every name that `pattern` stands for, in the order written. Braces do not nest, and those that
/// hold neither a range nor a comma are part of the name.
pub(super) fn expand(pattern: &str) -> Result<impl Iterator<Item = String>> {
    if pattern.len() > MOST_BYTES {
        return Err(Error::setup(format!("the pattern is longer than {MOST_BYTES} bytes")));
    }
    let (mut parts, mut rest) = (Vec::new(), pattern);
    while let Some(close) = rest.find('}') {
        let braces = rest[..close]
            .rfind('{')
            .and_then(|open| Some((open, Part::parse(&rest[open + 1..close])?)));
        match braces {
            Some((open, part)) => parts.extend([Part::List(vec![&rest[..open]]), part]),
            None => parts.push(Part::List(vec![&rest[..=close]])),
        }
        rest = &rest[close + 1..];
    }
    parts.push(Part::List(vec![rest]));

    let count = parts.iter().map(Part::len).fold(1, usize::saturating_mul);
    if count > MOST_NAMES {
        return Err(Error::setup(format!("the braces stand for more than {MOST_NAMES} names")));
    }
    Ok((0..count).map(move |number| {
        let mut later = count;
        let choose = |part: &Part<'_>| {
            later /= part.len();
            part.get(number / later % part.len())
        };
        parts.iter().map(choose).collect()
    }))
}

enum Part<'a> {
    List(Vec<&'a str>),
    /// Both ends are included, and `last` may be the lower.
    Range {
        first: u64,
        last: u64,
        width: usize,
    },
}

impl<'a> Part<'a> {
    fn parse(inside: &'a str) -> Option<Self> {
        if inside.contains(',') {
            return Some(Self::List(inside.split(',').collect()));
        }
        let (first, last) = inside.split_once("..")?;
        let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if is_padded { first.len().max(last.len()) } else { 0 };
        Some(Self::Range { first: first.parse().ok()?, last: last.parse().ok()?, width })
    }

    fn len(&self) -> usize {
        match self {
            Self::List(names) => names.len(),
            Self::Range { first, last, .. } => usize::try_from(first.abs_diff(*last))
                .map_or(usize::MAX, |steps| steps.saturating_add(1)),
        }
    }

    fn get(&self, at: usize) -> String {
        match *self {
            Self::List(ref names) => names[at].to_owned(),
            Self::Range { first, last, width } => {
                format!(
                    "{:0width$}",
                    if first <= last { first + at as u64 } else { first - at as u64 }
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    fn expand(pattern: &str) -> Vec<String> {
        super::expand(pattern).unwrap().collect()
    }

    #[test]
    fn expands_as_a_shell_does() {
        assert_eq!(expand("a{08..10}.gz"), ["a08.gz", "a09.gz", "a10.gz"]);
        assert_eq!(expand("{9..11}"), ["9", "10", "11"]);
        assert_eq!(expand("{2..0}"), ["2", "1", "0"]);
        assert_eq!(
            expand("{a,b}/{0..1}{,.gz}"),
            ["a/0", "a/0.gz", "a/1", "a/1.gz", "b/0", "b/0.gz", "b/1", "b/1.gz"]
        );
    }

    #[test]
    fn other_braces_are_part_of_the_name() {
        for name in ["", "{}", "a{b}c", "{1..}", "}{", "{é..ü}", "{1..2"] {
            assert_eq!(expand(name), [name]);
        }
    }

    #[test]
    fn huge_expansions_are_refused() {
        for pattern in ["{0..18446744073709551615}", "{1..1000}{0..1000}", &"{a,b}".repeat(200)] {
            assert!(
                super::expand(pattern)
                    .err()
                    .unwrap()
                    .to_string()
                    .contains("more than 1000000 names")
            );
        }
    }
}
