//! Decodes record batches and the message sets of older formats.
