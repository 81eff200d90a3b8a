//! Checking that bytes are text.

#[inline]
pub(super) fn utf8(bytes: &[u8]) -> Option<&str> {
    if is_ascii(bytes) {
        // SAFETY: ASCII is UTF-8.
        return Some(unsafe { std::str::from_utf8_unchecked(bytes) });
    }
    simdutf8::basic::from_utf8(bytes).ok()
}

/// Most logs are short and ASCII, and for those a full check costs 4% of an import.
#[inline]
pub(super) fn is_ascii(bytes: &[u8]) -> bool {
    let Some(last) = bytes.last_chunk::<32>() else { return bytes.is_ascii() };
    let lanes = bytes.as_chunks::<32>().0.iter().map(|lane| wide::u8x32::new(*lane));
    lanes.fold(wide::u8x32::new(*last), |all, lane| all | lane).move_mask() == 0
}
