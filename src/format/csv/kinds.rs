//! What a cell looks like: a value of some kind, or the name of a column.

/// A value that hardly any column has for its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Url,
    Path,
    Email,
    /// A hash or a UUID.
    Hex,
    Json,
    /// Several, with spaces between them.
    Numbers,
}

const EXTENSIONS: &str = "jpg jpeg png gif webp bmp tif tiff wav mp3 flac ogg opus m4a mp4 avi mkv mov webm txt json \
    xml html pdf csv npy npz pt h5 dcm nii gz tar zip";

/// Words that columns are often called.
const NAMES: &str = "id idx index key name title text sentence body content caption description comment review \
    question answer prompt response completion instruction input output context summary source target src tgt \
    label class category type tag genre keyword score rating value price amount count url link path file \
    filename image audio video date time timestamp year user author email address city country language lang \
    word split status col column feature";

pub(super) fn is_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && !cell.starts_with(['e', 'E'])
        && cell.chars().all(|c| c.is_ascii_digit() || ".,+-eE".contains(c))
}

pub(super) fn is_gap(cell: &str) -> bool {
    let gaps = ["", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-", ".", "?", "\\n"];
    gaps.iter().any(|gap| gap.eq_ignore_ascii_case(cell))
}

pub(super) fn is_year(cell: &str) -> bool {
    matches!(cell.parse(), Ok(1800..=2200))
}

/// Of a cell that passes for a number.
pub(super) fn is_date(cell: &str) -> bool {
    cell.trim_start_matches('-').matches(['-', '.']).count() == 2 && !cell.contains('e')
}

pub(super) fn kind(cell: &str) -> Option<Kind> {
    let has_letter = cell.contains(char::is_alphabetic);
    let is_one_word = !cell.contains(' ');
    let has_extension = cell.rsplit_once('.').is_some_and(|(_, extension)| {
        EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(extension))
    });
    let is_bracketed = cell.starts_with(['[', '{']) && cell.ends_with([']', '}']);
    if is_bracketed && cell.contains([',', '"', '\'']) {
        Some(Kind::Json)
    } else if !is_one_word && cell.split_whitespace().all(is_number) {
        Some(Kind::Numbers)
    } else if is_one_word && (cell.contains("://") || cell.starts_with("www.")) {
        Some(Kind::Url)
    } else if is_one_word && cell.split_once('@').is_some_and(|(_, host)| host.contains('.')) {
        Some(Kind::Email)
    } else if (has_extension && words(cell) < 4)
        || (is_one_word && has_letter && cell.matches(['/', '\\']).count() > 1 && !has_date(cell))
    {
        Some(Kind::Path)
    } else {
        let is_hex = cell.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        (cell.len() >= 16 && has_letter && is_hex && !is_number(cell)).then_some(Kind::Hex)
    }
}

/// Whether a cell starts as `01/Jan/2024` does, whose slashes are no path's.
fn has_date(cell: &str) -> bool {
    cell.split('/').next().is_some_and(|day| day.len() <= 2 && is_number(day))
}

/// Two characters count as a word in the scripts that have no spaces.
pub(super) fn words(cell: &str) -> usize {
    let is_unspaced = |c: &char| matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}');
    cell.split_whitespace().count().max(cell.chars().filter(is_unspaced).count() / 2)
}

pub(super) fn ends_sentence(cell: &str) -> bool {
    cell.ends_with(['.', '!', '?', '。', '！', '？']) && cell.contains(char::is_alphabetic)
}

/// A cell that has digits, with `9` for each run of them: `img_9`. If it has several runs, as dates
/// do, each word is also `a`.
pub(super) fn pattern(cell: &str) -> Option<String> {
    let runs = cell.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count();
    let mut pattern = Vec::from_iter(cell.chars().map(|c| match c {
        '0'..='9' => '9',
        c if runs > 1 && c.is_alphabetic() => 'a',
        c => c,
    }));
    pattern.dedup();
    (runs > 0).then(|| String::from_iter(pattern))
}

/// Whether a cell is a usual name of a column, or ends in one: `Label`, `text2`, `image_url`, `file names`.
pub(super) fn is_name(cell: &str) -> bool {
    let cell = cell.trim_end_matches(|c: char| c.is_ascii_digit()).to_lowercase();
    let last = cell.rsplit([' ', '_']).next().unwrap_or_default();
    words(&cell) <= 2
        && NAMES.split(' ').any(|name| name == last || Some(name) == last.strip_suffix('s'))
}

fn ends_in(cell: &str, words: &str) -> bool {
    let last = cell.rsplit([' ', '_']).next().unwrap_or_default();
    words.split(' ').any(|word| word.eq_ignore_ascii_case(last))
}

/// Whether a cell names a column of identifiers.
pub(super) fn is_id(cell: &str) -> bool {
    ends_in(cell, "id idx index")
}

/// Whether a cell names a column that tells rows apart, by a number or in words.
pub(super) fn is_key(cell: &str) -> bool {
    is_id(cell) || ends_in(cell, "key name title user path file filename image audio video url")
}
