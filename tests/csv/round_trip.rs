//! Random tables, written in random dialects, are read back as they were.

use batchline::SeededRng;
use batchline::reader::{Files, Value};
use batchline::testing::uniform;

use crate::fixtures::{Packing, utf16};
use crate::support::{PLAIN, read};

fn pick<T: Copy>(rng: &mut SeededRng, from: &[T]) -> T {
    from[uniform(from.len(), rng)]
}

/// Never blank, since a blank row is left out.
fn cell(rng: &mut SeededRng) -> String {
    let parts =
        ["x", "é", "7", "1,5", " ", ",", ";", "|", "\t", "\"", "'", "\n", "\r\n", "#", "\\"];
    let mut cell: Vec<_> = (0..uniform(4, rng)).map(|_| pick(rng, &parts)).collect();
    cell.insert(uniform(cell.len() + 1, rng), pick(rng, &["w", "0"]));
    cell.concat()
}

#[tokio::test]
async fn a_table_is_read_as_it_was_written() {
    for seed in 0..600 {
        let rng = &mut SeededRng::new(seed);
        let (delimiter, ending) =
            (pick(rng, &[",", ";", "\t", "|"]), pick(rng, &["\n", "\r\n", "\r"]));
        let (width, quotes_all) = (2 + uniform(4, rng), pick(rng, &[false, true]));
        let height = if seed % 300 == 0 { 6000 } else { pick(rng, &[1, 2, 3, 20]) };
        let names = Vec::from_iter((0..width).map(|at| format!("name{at}")));
        let rows =
            Vec::from_iter((0..height).map(|_| Vec::from_iter((0..width).map(|_| cell(rng)))));

        let quoted = |cell: &String| match quotes_all
            || cell.contains(delimiter)
            || cell.contains(['"', '\n'])
        {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.clone(),
        };
        let line = |cells: &Vec<String>| Vec::from_iter(cells.iter().map(quoted)).join(delimiter);
        let padding = delimiter.repeat(pick(rng, &[0, width - 1]));
        let mut lines = match uniform(4, rng) {
            0 => vec![format!("Our table{padding}")],
            1 => vec![format!("Table{padding}"), padding.clone()],
            2 => vec![format!("sep={delimiter}")],
            _ => vec![],
        };
        lines.push(line(&names));
        for row in &rows {
            lines.push(line(row));
            lines.extend([line(&names), padding.clone()].into_iter().nth(uniform(12, rng)));
        }
        let text = lines.join(ending) + pick(rng, &["", ending]);
        let bytes = match uniform(4, rng) {
            0 => utf16(&text, u16::to_le_bytes),
            1 => format!("\u{feff}{text}").into(),
            _ => text.clone().into(),
        };

        let content = pick(rng, &Packing::ALL).pack(bytes);
        // Random cells can make a quoted cell of TSV look like whole rows, and a first row like units.
        let settings = if delimiter == "\t" { |f: Files| f.csv_quotes(true) } else { PLAIN };
        let fields = |row: Vec<String>| names.iter().cloned().zip(row.into_iter().map(Value::Text));
        let expected =
            Vec::from_iter(rows.into_iter().map(|row| Ok(Value::Fields(fields(row).collect()))));
        assert_eq!(
            read("a.csv", content, |f| settings(f).csv_skip_below_header(0)).await,
            expected,
            "{seed}: {text:?}"
        );
    }
}
