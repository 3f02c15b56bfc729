//! Adding the command's flags to the library's errors, which name the library's options.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::LazyLock;

use clap::{Args, Command};

use crate::input::Input;

static FLAGS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let command = Input::augment_args(Command::new("input"));
    command.get_arguments().filter_map(|flag| Some(flag.get_long()?.into())).collect()
});

/// The message, with `(--skip-lines 1)` after `` `csv_skip_lines(1)` `` and so on.
pub fn with_flags(message: impl Display) -> String {
    let add = |part: &str| match part.strip_suffix('`').and_then(flag) {
        Some(flag) => format!("{part} ({flag})"),
        None => part.into(),
    };
    message.to_string().split_inclusive('`').map(add).collect()
}

fn flag(option: &str) -> Option<String> {
    let call = option.strip_suffix(')').and_then(|call| call.split_once('('));
    let (method, value) = call.unwrap_or((option, ""));
    let name = match method {
        "Files::columns" => "fields",
        "Files::encoding" => "encoding",
        "format" => "format",
        "tfrecord_raw" => "raw",
        "Remote::header_for" => {
            let header = value.replace('"', "").replacen(", ", "=", 1).replacen(", ", ":", 1);
            return Some(format!("--http-header {header}"));
        }
        _ if method.contains('_') => method.trim_start_matches("csv_"),
        _ => return None,
    };
    let name = if value == "false" { "no-" } else { "" }.to_owned() + &name.replace('_', "-");
    FLAGS.contains(&name).then(|| match value {
        "" | "true" | "false" => format!("--{name}"),
        // A shell takes a backslash in single quotes as it is.
        _ => format!("--{name} {}", value.replace(r"\\", r"\")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_gets_its_flag_and_nothing_else_does() {
        let cases = [
            ("`csv_skip_lines(2)`", " (--skip-lines 2)"),
            ("`csv_header(true)`", " (--header)"),
            ("`csv_totals(false)`", " (--no-totals)"),
            (r"`csv_escape('\\')`", r" (--escape '\')"),
            (r"`csv_delimiter('\t')`", r" (--delimiter '\t')"),
            ("`max_depth`", " (--max-depth)"),
            ("`Files::columns`", " (--fields)"),
            (
                r#"`Remote::header_for("http://a", "b", VALUE)`"#,
                " (--http-header http://a=b:VALUE)",
            ),
            ("`csv_decimal_comma(true)`", ""),
            ("near `header`", ""),
        ];
        for (option, flag) in cases {
            assert_eq!(with_flags(format!("set {option}.")), format!("set {option}{flag}."));
        }
    }
}
