//! The local clock. Decisions never read it: they are given the time.

/// A moment in milliseconds since the Unix epoch, or a span in milliseconds.
pub type Millis = i64;

/// This host's time.
pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}
