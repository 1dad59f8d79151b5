//! Readers for test reports and probed features.
