//! What a user can say about CSV files.

use crate::error::{Error, Result};

/// Where one is `None`, the file's top decides.
#[derive(Clone, Debug, Default)]
pub(crate) struct CsvOptions {
    pub delimiter: Option<char>,
    pub decimal_comma: bool,
    pub header: Option<bool>,
    pub row_names: Option<bool>,
    pub skip_lines: Option<usize>,
    pub skip_below_header: Option<usize>,
    pub totals: Option<bool>,
    pub quotes: Option<bool>,
    pub escape: Option<char>,
}

impl CsvOptions {
    pub fn has_header(&self) -> bool {
        self.header != Some(false)
    }

    pub fn check(&self) -> Result<()> {
        let is_unusable = |c: char| !c.is_ascii() || "\r\n".contains(c);
        let fault = if !self.has_header() && self.skip_below_header.is_some() {
            "there is no header to skip rows below: use `csv_skip_lines`".into()
        } else if !self.has_header() && self.row_names == Some(true) {
            "with no header, row names are the column f0: leave `csv_row_names` out".into()
        } else if let Some(c) = self.escape.filter(|&c| is_unusable(c) || Some(c) == self.delimiter)
        {
            format!(
                "the escape character is {c:?}, but must be ASCII, and no delimiter or line end"
            )
        } else if let Some(c) = self.delimiter.filter(|&c| is_unusable(c) || c == '"') {
            format!("the delimiter is {c:?}, but must be ASCII, and no quote or line end")
        } else {
            return Ok(());
        };
        Err(Error::setup(fault))
    }

    /// Those that change the records, for a checkpoint.
    pub fn tags(&self) -> [Option<String>; 8] {
        [
            self.delimiter.map(|delimiter| format!("delimiter U+{:04X}", u32::from(delimiter))),
            self.skip_lines.map(|count| format!("{count} lines skipped")),
            self.skip_below_header
                .filter(|&rows| rows > 0)
                .map(|rows| format!("{rows} rows skipped")),
            (self.totals == Some(true)).then(|| "no totals".into()),
            (!self.has_header()).then(|| "no header".into()),
            (self.quotes == Some(false)).then(|| "no quotes".into()),
            self.row_names.map(|has| if has { "row names" } else { "no row names" }.into()),
            self.escape.filter(|&c| c != '"').map(|c| format!("escape U+{:04X}", u32::from(c))),
        ]
    }
}
