//! Gathers facts about pods and leases, decides, and applies the decisions.
