//! What the admin commands find out and do.
