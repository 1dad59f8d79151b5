//! Content-addressed file trees.
