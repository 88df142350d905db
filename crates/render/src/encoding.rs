//! Turns a text file, however an editor saved it, into a string whose lines end in `\n`.

use encoding_rs::{Encoding, GB18030, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub fn decode(bytes: &[u8]) -> String {
    let text = match utf32(bytes) {
        Some(text) => text,
        None => guess(bytes).decode_with_bom_removal(bytes).0.into_owned(),
    };
    // Compilers also count a lone CR as the end of a line.
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether the text is UTF-16 or UTF-32, which compilers do not read.
pub fn is_wide(bytes: &[u8]) -> bool {
    utf32(bytes).is_some() || [UTF_16LE, UTF_16BE].contains(&guess(bytes))
}

fn utf32(bytes: &[u8]) -> Option<String> {
    let (units, _) = bytes.as_chunks::<4>();
    let read = match units.first()? {
        [0xff, 0xfe, 0, 0] => u32::from_le_bytes,
        [0, 0, 0xfe, 0xff] => u32::from_be_bytes,
        _ => return None,
    };
    Some(units[1..].iter().map(|&unit| char::from_u32(read(unit)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return encoding;
    }
    // Code is mostly ASCII, so in UTF-16 every other byte is mostly zero.
    let mostly_zero = |first| bytes.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count() * 8 > bytes.len();
    if mostly_zero(1) {
        UTF_16LE
    } else if mostly_zero(0) {
        UTF_16BE
    } else if str::from_utf8(bytes).is_ok() {
        UTF_8
    } else if is_chinese(bytes) {
        GB18030
    } else {
        WINDOWS_1252
    }
}

/// An accent before a letter is also valid GBK, but in real Chinese both bytes of most characters are high.
fn is_chinese(bytes: &[u8]) -> bool {
    let high = bytes.iter().filter(|byte| !byte.is_ascii()).count();
    let adjacent = bytes.windows(2).filter(|pair| !pair[0].is_ascii() && !pair[1].is_ascii()).count();
    adjacent * 2 >= high && GB18030.decode_without_bom_handling_and_without_replacement(bytes).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "int a;  // 释放两次\nint b;\n";

    #[test]
    fn every_encoding_gives_the_same_text() {
        let marked = format!("\u{feff}{TEXT}");
        let files: [Vec<u8>; 8] = [
            marked.clone().into(),
            TEXT.replace('\n', "\r\n").into(),
            TEXT.replace('\n', "\r").into(),
            GB18030.encode(TEXT).0.into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            TEXT.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            TEXT.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
        ];
        for (index, file) in files.iter().enumerate() {
            assert_eq!(decode(file), TEXT);
            assert_eq!(is_wide(file), index >= 4);
        }
    }

    #[test]
    fn western_accents_are_not_taken_for_chinese() {
        assert_eq!(decode(b"// d\xe9but\n"), "// début\n");
    }
}
