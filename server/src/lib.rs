//! The Lockstep server: inbox, planner, queue, gate, outbox and pages.
