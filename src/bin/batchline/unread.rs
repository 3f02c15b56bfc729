//! What a reader passed over, for `inspect` and `verify`.

use batchline::Stats;
use batchline::reader::FileFormat;

use crate::counted;

/// A line for each kind of file that was left out.
pub fn files(stats: &Stats) -> String {
    let left_out = stats.stages().iter().flat_map(|stage| stage.left_out());
    left_out.map(|files| format!("{files}\n")).collect()
}

/// A line with the count of blank rows, or of a tar's members that are in no sample, if there were any. The reader must have come to its end.
pub fn blank_rows(stats: &Stats, format: FileFormat) -> String {
    let others =
        if format == FileFormat::Csv { " (repeated headers and totals count too)" } else { "" };
    match stats.stages()[0].dropped() {
        0 => String::new(),
        members if format == FileFormat::Webdataset => {
            format!("left out {} with no extension\n", counted(members, "member"))
        }
        rows => format!("left out {}{others}\n", counted(rows, "blank row")),
    }
}
