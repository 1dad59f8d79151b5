//! GitHub Actions syntax: parsing, expressions, filters, matrices and the job graph.
