//! A stateful GitHub stand-in over HTTP and git.
