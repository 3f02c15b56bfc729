//! What [`Files`] can say about content.

use super::files::Files;

/// # Limits
///
/// Each is checked before anything of that size is allocated.
impl Files {
    /// Makes a bad record of any longer line, row, sample or file, without holding it in memory. It
    /// also limits a footer. The default is 64 MiB.
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.options.max_record_bytes = bytes;
        self
    }

    /// Makes a bad record of a Parquet row group or an Arrow record batch that has more bytes, once
    /// unpacked, or more rows. A row group that is decoded whole also counts with what its
    /// dictionaries expand to. The default is 2 GiB.
    pub fn max_group_bytes(mut self, bytes: usize) -> Self {
        self.options.table.max_group_bytes = bytes;
        self
    }

    /// Refuses JSON and columns that are nested more deeply. The default is 127, and the most is 500.
    /// Columns can have no more than 64 levels.
    pub fn max_depth(mut self, levels: usize) -> Self {
        self.options.max_depth = levels;
        self
    }
}

/// # Text and tables
impl Files {
    /// Makes records of lines and CSV rows that are empty or only white space, as files that are
    /// aligned line by line need. By default they are left out, and counted as dropped.
    pub fn keep_blank_lines(mut self, keep: bool) -> Self {
        self.options.text.keep_blank_lines = keep;
        self
    }

    /// Names the encoding of text, JSON, CSV and CTF files by its
    /// [WHATWG label](https://encoding.spec.whatwg.org/#names-and-labels), such as `windows-1252`,
    /// `shift_jis` or `gbk`. The default is UTF-8. A file's byte order mark overrides either.
    ///
    /// A file in another encoding than UTF-8 is read from its top by each lane and each resume, and
    /// cannot be [`Indexed`](super::Indexed).
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.options.text.label = Some(label.into());
        self
    }

    /// Reads Parquet's INT96 timestamps as nanoseconds, which reach only from 1677 to 2262. By default
    /// they are microseconds, as in Spark, and one with finer digits is an error.
    pub fn int96_nanoseconds(mut self, as_nanoseconds: bool) -> Self {
        self.options.table.int96_nanoseconds = as_nanoseconds;
        self
    }

    /// Reads only these columns of CSV, Parquet and Arrow, or these arrays of NPZ, under these names
    /// and in this order.
    ///
    /// A file may lack some, but not all. Rows that become a struct need no such list.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.table.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Names CSV's delimiter. By default it is whichever of `,`, `;`, tab and `|` fits each file.
    pub fn csv_delimiter(mut self, delimiter: char) -> Self {
        self.options.csv.delimiter = Some(delimiter);
        self
    }

    /// Reads the numbers of CSV as `1.234,5`, and not as `1234.5`. Nothing in a file tells which `1,234` is.
    pub fn csv_decimal_comma(mut self, has_commas: bool) -> Self {
        self.options.csv.decimal_comma = has_commas;
        self
    }

    /// Says whether CSV has a header. If not, the columns are `f0`, `f1` and so on.
    ///
    /// Until this is said, the first row is the header, and a file is refused if that row looks like
    /// the data below it.
    pub fn csv_header(mut self, has_header: bool) -> Self {
        self.options.csv.header = Some(has_header);
        self
    }

    /// Says whether each row of CSV starts with a name that has no cell in the header, as R's
    /// `write.table` saves it. Those names are the column `f0`. By default the file's top decides.
    pub fn csv_row_names(mut self, has_names: bool) -> Self {
        self.options.csv.row_names = Some(has_names);
        self
    }

    /// Passes over exactly this many lines at the top of each CSV file, in place of those that look
    /// like titles. The next row is then the header, whatever it looks like.
    pub fn csv_skip_lines(mut self, count: usize) -> Self {
        self.options.csv.skip_lines = Some(count);
        self
    }

    /// Leaves out this many rows below CSV's header and each repeat of it, such as one of units;
    /// blank rows do not count. Until this is said, a first row with no number above columns of numbers is a bad record.
    pub fn csv_skip_below_header(mut self, rows: usize) -> Self {
        self.options.csv.skip_below_header = Some(rows);
        self
    }

    /// Says whether CSV has rows of totals, which are then left out. Until this is said, a last row
    /// of only numbers after a word such as `Total` is a bad record.
    pub fn csv_totals(mut self, has_totals: bool) -> Self {
        self.options.csv.totals = Some(has_totals);
        self
    }

    /// Says whether a `"` at the start of a CSV cell quotes it, as it does by default. Much TSV has
    /// no quoting, so until this is said, a quote that joins whole rows of TSV makes a bad record.
    pub fn csv_quotes(mut self, are_special: bool) -> Self {
        self.options.csv.quotes = Some(are_special);
        self
    }

    /// Names the character that makes text of a quote or of itself inside CSV's quotes, such as the
    /// backslash that Spark writes. With `csv_quotes(false)`, it also makes text of a delimiter or a
    /// line end. `'"'` says that there is none but the doubled quote, which is always read.
    ///
    /// Until this is said, a row that seems to have backslash escapes is a bad record.
    pub fn csv_escape(mut self, escape: char) -> Self {
        self.options.csv.escape = Some(escape);
        self
    }
}
