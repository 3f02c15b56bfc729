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
    // The choices for each part of the name, and how many names they make.
    let (mut parts, mut count, mut rest) = (Vec::new(), 1, pattern);
    let text = |text: &str| (vec![text.to_owned()], 0);
    while let Some(close) = rest.find('}') {
        let braces = rest[..close].rsplit_once('{');
        match braces.and_then(|(before, inside)| Some((before, choices(inside)?))) {
            Some((before, (choices, width))) => {
                count = choices.len().saturating_mul(count);
                parts.extend([text(before), (choices, width)]);
            }
            None => parts.push(text(&rest[..=close])),
        }
        if count > MOST_NAMES {
            return Err(Error::setup(format!("the braces stand for more than {MOST_NAMES} names")));
        }
        rest = &rest[close + 1..];
    }
    parts.push(text(rest));
    Ok((0..count).map(move |number| {
        let mut later = count;
        let chosen = parts.iter().map(|&(ref choices, width)| {
            later /= choices.len();
            format!("{:0>width$}", choices[number / later % choices.len()])
        });
        chosen.collect()
    }))
}

/// The names of a list, or the numbers of a range, which has both its ends and may count down.
/// A range is cut off once it has too many. The width is what to pad each to with zeros.
fn choices(inside: &str) -> Option<(Vec<String>, usize)> {
    if inside.contains(',') {
        return Some((inside.split(',').map(Into::into).collect(), 0));
    }
    let (first, last) = inside.split_once("..")?;
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()) } else { 0 };
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let steps = 0..=first.abs_diff(last).min(MOST_NAMES as u64);
    let numbers = steps.map(|step| if first <= last { first + step } else { first - step });
    Some((numbers.map(|number| number.to_string()).collect(), width))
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
            let error = super::expand(pattern).err().unwrap();
            assert!(error.to_string().contains("more than 1000000 names"));
        }
    }
}
