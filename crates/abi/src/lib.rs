//! Models of a library's ABI, and their differences.
