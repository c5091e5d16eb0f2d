//! The kinds of lines in the assembly that LLVM prints.

/// The start of the function's name, if the line begins one.
pub fn begun_function(line: &[u8]) -> Option<&[u8]> {
    const BEGIN: &[u8] = b"-- Begin function ";
    // Few lines have a dash, and looking for one is quick.
    line.contains(&b'-').then_some(())?;
    let start = line.windows(BEGIN.len()).position(|window| window == BEGIN)?;
    Some(&line[start + BEGIN.len()..])
}

/// Its tables may follow, but no more of its instructions.
pub fn ends_code(line: &str) -> bool {
    let number = line.trim_start_matches('.').strip_prefix("Lfunc_end");
    let is_label = number.and_then(|it| it.strip_suffix(':')?.parse::<u32>().ok()).is_some();
    is_label || line.contains("-- End function")
}

/// BPF's stores begin with `*`, and PTX's predicated instructions with `@%`.
pub fn is_instruction(line: &str) -> bool {
    line.strip_prefix('\t').is_some_and(|code| {
        code.starts_with(|c: char| c.is_ascii_lowercase())
            || ["*(", "@%", "@!%"].iter().any(|start| code.starts_with(start))
    })
}

/// What follows the common start of the labels of blocks, such as `0_1` or `_END0_1`.
pub fn block_label(line: &str) -> Option<&str> {
    let label = line.split_once(':')?.0;
    ["LBB", ".LBB", "$BB", "$L__BB", "L..BB"].iter().find_map(|start| label.strip_prefix(start))
}

/// The text of a line that only carries on the comment above it, as a name with a line end makes.
pub fn continued_comment(line: &[u8]) -> Option<&[u8]> {
    let comment = line.strip_prefix(b" ")?.trim_ascii_start();
    Some(comment.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default())
}

/// The depth that a block's comment gives for the block itself, not for a loop around or within it.
pub fn loop_depth(comment: &str) -> Option<u32> {
    let is_own = comment.contains("in Loop: ") || comment.contains("Loop Header: ");
    comment.rsplit_once("Depth=").filter(|_| is_own)?.1.trim().parse().ok()
}

/// The number on a block map's line for one block's frequency, which is in LEB128.
pub fn block_frequency(line: &str) -> Option<f64> {
    let line = line.strip_suffix("basic block frequency")?;
    let bytes = match line.split_once('"') {
        Some((_, quoted)) => unescaped(quoted.rsplit_once('"')?.0)?,
        None => vec![line.split_whitespace().nth(1)?.parse().ok()?],
    };
    Some(bytes.iter().rev().fold(0.0, |high, byte| 128.0 * high + f64::from(byte & 0x7f)))
}

fn unescaped(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut rest) = (Vec::new(), text.bytes());
    while let Some(byte) = rest.next() {
        bytes.push(match (byte == b'\\').then(|| rest.next()) {
            None => byte,
            Some(Some(high @ b'0'..=b'3')) => {
                [rest.next()?, rest.next()?].iter().fold(high & 7, |it, low| it << 3 | low & 7)
            }
            Some(Some(b'b')) => 0x08,
            Some(Some(b'f')) => 0x0c,
            Some(Some(b'n')) => b'\n',
            Some(Some(b'r')) => b'\r',
            Some(Some(b't')) => b'\t',
            Some(literal) => literal?,
        });
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::block_frequency;

    #[test]
    fn a_frequency_is_read_however_its_bytes_are_spelled() {
        for (directive, number) in [
            (".byte\t9", 9.0),
            (r#".ascii "\201\002""#, 257.0),
            (r#".ascii "\200\n""#, 1280.0),
            (r#".ascii "\200\"""#, 128.0 * 34.0),
            (r#".ascii "\200\\""#, 128.0 * 92.0),
            (r#".ascii "\200 ""#, 128.0 * 32.0),
        ] {
            assert_eq!(
                block_frequency(&format!("\t{directive}  // basic block frequency")),
                Some(number)
            );
        }
    }
}
