//! Text as people save it, and help with what they mistype.

use std::io::Read;

/// The text of a rule or cost file. A byte order mark tells its encoding, which is else UTF-8.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// The same for LLVM's assembly, whose names and strings may hold bytes that are no UTF-8.
pub fn decode_assembly(bytes: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(bytes.len());
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let read = decoder.utf8_passthru(true).strip_bom(true).build(bytes).read_to_end(&mut decoded);
    read.expect("memory can be read");
    decoded
}

/// "; did you mean `x`?" for the nearest of `known`, or nothing if none is near.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_WORD: usize = 100;
    if word.len() > LONGEST_WORD {
        return String::new();
    }
    let word = word.to_lowercase();
    let nearest = known.into_iter().map(|name| (strsim::osa_distance(&word, name), name)).min();
    match nearest {
        Some((distance, name)) if distance <= 1 + word.len() / 4 => {
            format!("; did you mean `{name}`?")
        }
        _ => String::new(),
    }
}

/// A message in the form of a compiler's: the place, the cause, the line and a caret.
pub fn diagnostic(file: &str, text: &str, line: usize, column: usize, cause: &str) -> String {
    const SHOWN_COLUMNS: usize = 120;
    let skipped = column.saturating_sub(SHOWN_COLUMNS / 2 + 20);
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let shown: String = source
        .chars()
        .skip(skipped)
        .take(SHOWN_COLUMNS)
        .map(|c| if c == '\t' { ' ' } else { c })
        .map(|c| if c.is_control() { '?' } else { c })
        .collect();
    format!(
        "{file}:{line}:{column}: error: {cause}\n{shown}\n{:>width$}",
        "^",
        width = (column - skipped).max(1)
    )
}

/// A name with the bytes outside printable ASCII escaped, so that distinct names stay distinct.
pub fn escaped(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for &byte in name {
        match byte {
            b' '..=b'~' if byte != b'\\' => text.push(byte.into()),
            _ => text += &format!("\\{byte:02X}"),
        }
    }
    text
}

/// A row of a table, from values that can be displayed. `..values` stands for each of them.
macro_rules! row {
    () => {
        Vec::<String>::new()
    };
    (..$cells:expr $(, $($rest:tt)*)?) => {
        $cells.into_iter().map(|cell| cell.to_string()).chain(row![$($($rest)*)?]).collect::<Vec<_>>()
    };
    ($cell:expr $(, $($rest:tt)*)?) => {
        row![..[&$cell] $(, $($rest)*)?]
    };
}
pub(crate) use row;

/// Rows of cells, of which the first is the head.
pub type Table = Vec<Vec<String>>;

pub fn table(head: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    [head].into_iter().chain(rows).collect()
}

/// Rows of cells in aligned columns. The first `words` columns are flush left, the rest flush right.
pub fn columns(rows: &[Vec<String>], words: usize) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cell = |(column, (cell, &width)): (usize, (&String, &usize))| {
            if column < words { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") }
        };
        let line: String = row.iter().zip(&widths).enumerate().map(cell).collect();
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A cell that a spreadsheet would run as a formula gets an apostrophe in front.
pub fn csv(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let inert = |cell: String| match cell.trim_start().starts_with(['=', '+', '-', '@'])
        && !cell.parse::<f64>().is_ok_and(f64::is_finite)
    {
        true => format!("'{cell}"),
        false => cell,
    };
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(inert)).expect("memory can be written");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory can be written")).into_owned()
}

/// The cell of a table for a value that may be missing.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

/// "1 module", "2 modules".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    sha2::Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
