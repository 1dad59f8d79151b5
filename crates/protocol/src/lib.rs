//! The types on the wire, and the API client.
