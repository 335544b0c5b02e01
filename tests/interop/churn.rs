//! CosId clients and pods come, go and crash in one small pool.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use machineid::clock::{self, Millis};
use serde_json::json;
use tokio::time::sleep;

use crate::cosid::{Client, CosId};
use crate::pool::Pool;
use crate::site::Site;
use crate::support::eventually;

const BITS: u8 = 3;
/// Of each kind. Together they want more ids than there are.
const ACTORS: u64 = 5;
const MOST_LIVES: usize = 1000;
/// CosId generates for nine tenths of the safe-guard duration after a heartbeat.
const VALIDITY: Millis = Client::SAFE_GUARD.as_millis() as Millis * 9 / 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Client,
    Pod,
}

/// A time in which one holder could generate with an id.
#[derive(Clone, Copy, Debug)]
struct Tenure {
    kind: Kind,
    id: u32,
    from: Millis,
    until: Millis,
    crashed: bool,
}

#[derive(Default)]
struct History(RefCell<Vec<Tenure>>);

impl History {
    /// Records a tenure, and gives a function that sets its end.
    fn begin(&self, kind: Kind, id: u32, from: Millis, crashed: bool) -> impl Fn(Millis) {
        let index = self.0.borrow().len();
        self.0.borrow_mut().push(Tenure { kind, id, from, until: from, crashed });
        move |until| self.0.borrow_mut()[index].until = until
    }

    /// Each tenure with the next one of its id.
    fn handovers(&self) -> Vec<(Tenure, Tenure)> {
        let mut tenures = self.0.borrow().clone();
        tenures.sort_by_key(|tenure| (tenure.id, tenure.from));
        tenures.windows(2).map(|pair| (pair[0], pair[1])).filter(|(old, new)| old.id == new.id).collect()
    }
}

async fn pause(random: &mut fastrand::Rng, most_milliseconds: u64) {
    sleep(Duration::from_millis(random.u64(10..most_milliseconds))).await;
}

async fn clients(cosid: &CosId, pool: &Pool, actor: u64, history: &History) {
    let mut random = fastrand::Rng::with_seed(actor);
    for life in 0..MOST_LIVES {
        pause(&mut random, 1500).await;
        let client = cosid.client(&pool.name, BITS, &format!("client-{actor}-{life}"));
        let mut beat = clock::now();
        let Some(id) = client.start().await else { continue };
        let crashes = random.u8(..6) == 0;
        let end_at = history.begin(Kind::Client, id, clock::now(), crashes);
        for _ in 0..random.u8(1..4) {
            pause(&mut random, 200).await;
            let sent = clock::now();
            if client.heartbeat().await {
                beat = sent;
            }
        }
        // The worst crash is a lost network: the client generates on until its lease lapses.
        if crashes {
            end_at(beat + VALIDITY);
        } else {
            end_at(clock::now().min(beat + VALIDITY));
            client.stop().await;
        }
    }
}

async fn pods(pool: &Pool, actor: u64, history: &History) {
    let mut random = fastrand::Rng::with_seed(ACTORS + actor);
    for life in 0..MOST_LIVES {
        pause(&mut random, 1500).await;
        let holder = pool.lease(&format!("{actor}-{life}")).await;
        let crashes = random.u8(..3) == 0;
        let end_at = history.begin(Kind::Pod, holder.id, holder.not_before, crashes);
        pause(&mut random, 400).await;
        end_at(clock::now());
        pool.end(&holder, if crashes { 137 } else { 0 }).await;
    }
}

#[tokio::test]
async fn no_id_is_held_twice_and_each_side_reuses_the_others() {
    let (site, cosid) = tokio::join!(Site::home(), CosId::start());
    let pool = site.pool("commons", json!({"machineBits": BITS})).await;
    let history = History::default();
    let enough = eventually("every kind of handover", async || {
        let handovers = history.handovers();
        let kinds: BTreeSet<_> =
            handovers.iter().map(|(old, new)| (old.kind, old.crashed, new.kind)).collect();
        let reused = [
            (Kind::Client, false, Kind::Pod),
            (Kind::Pod, false, Kind::Client),
            (Kind::Pod, true, Kind::Client),
        ];
        let taken_over = kinds.iter().any(|(kind, crashed, _)| *kind == Kind::Client && *crashed);
        let enough = handovers.len() >= 60 && taken_over && reused.iter().all(|kind| kinds.contains(kind));
        if enough { Ok(()) } else { Err((handovers.len(), kinds)) }
    });
    tokio::select! {
        () = enough => {}
        _ = join_all((0..ACTORS).map(|actor| clients(&cosid, &pool, actor, &history))) => panic!("out of clients"),
        _ = join_all((0..ACTORS).map(|actor| pods(&pool, actor, &history))) => panic!("out of pods"),
    }
    for (old, new) in history.handovers() {
        assert!(old.until <= new.from, "{new:?} began before the end of {old:?}");
    }
}
