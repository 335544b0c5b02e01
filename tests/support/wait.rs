//! Waiting for outcomes, with deadlines that allow for a loaded machine.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);

/// What a poll can answer: `false`, `None` and `Err` mean "not yet".
pub trait Outcome {
    /// What the waiter gets.
    type Value;
    /// The value, or what to show if the wait runs out.
    fn settle(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn settle(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: std::fmt::Debug> Outcome for Result<T, E> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Polls until `poll` answers `true`, `Some` or `Ok`. Panics with the last answer after two minutes.
pub async fn eventually<O: Outcome>(what: &str, poll: impl AsyncFnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, what, poll).await
}

/// [`eventually`] with a deadline of its own.
pub async fn eventually_within<O: Outcome>(
    patience: Duration,
    what: &str,
    mut poll: impl AsyncFnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    let mut last = "no answer".to_owned();
    while let Some(left) = patience.checked_sub(start.elapsed()) {
        match tokio::time::timeout(left, poll()).await.map(Outcome::settle) {
            Ok(Ok(value)) => return value,
            Ok(Err(answer)) => last = answer,
            Err(_) => break,
        }
        let pause = (start.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(300));
        tokio::time::sleep(pause).await;
    }
    panic!("waited {patience:?} for {what}; last saw: {last}");
}

/// Asserts that `poll` keeps answering `true`, `Some` or `Ok` for `period`.
pub async fn throughout<O: Outcome>(period: Duration, what: &str, mut poll: impl AsyncFnMut() -> O) {
    let start = Instant::now();
    loop {
        let over = start.elapsed() >= period;
        if let Err(answer) = poll().await.settle() {
            panic!("expected {what} for {period:?}, but after {:?} saw: {answer}", start.elapsed());
        }
        if over {
            return;
        }
        tokio::time::sleep((period / 10).min(Duration::from_millis(300))).await;
    }
}
